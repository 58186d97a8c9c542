/* Whether a transaction fits its destinations' limits, as far as this node can see. Backlogs are those of the
 * last census, so together the nodes can overshoot by what the others took in since. */
#include <stdio.h>

#include "queue/jetstream/cluster.h"

/* A group as the transaction on trial would leave it. */
typedef struct {
    map_entry name;
    uint32_t parts, needed;
    bool open;
} trial_group;

static depot *on_trial(cluster *c, queue_destination *destination) {
    depot *d = depot_of(c, destination);
    if (d->trial.number == c->trial_number) return d;
    d->trial.number = c->trial_number;
    d->trial.backlog = depot_backlog(d);
    d->trial.opened = 0;
    d->trial.appended = false;
    if (d->settings.max_open) depot_advance(d);
    return d;
}

static trial_group *group_on_trial(depot *d, map *groups, slice key) {
    arena *memory = &d->cluster->scratch;
    buffer text = arena_buffer(memory, sizeof d->token + key.len + 1);
    buffer_printf(&text, "%s.", d->token);
    buffer_add(&text, key);
    slice name = arena_keep(memory, &text);
    map_entry *found = name.ptr ? map_find(groups, name) : NULL;
    if (found) return CONTAINER_OF(found, trial_group, name);

    trial_group *group = name.ptr ? arena_array(memory, 1, sizeof *group) : NULL;
    if (!group) return NULL;
    const roster_row *first = roster_open_group(&d->roster, key);
    if (first) *group = (trial_group){.parts = first->strand->parts, .needed = first->needed, .open = true};
    group->name.key = name;
    return map_add(groups, &group->name) ? group : NULL;
}

static bool part_has_room(depot *d, map *groups, const queue_entry *entry) {
    trial_group *group =
        d->settings.max_open && depot_is_owned(d) ? group_on_trial(d, groups, entry->key) : NULL;
    if (!group) return true;
    if (!group->open) {
        if ((uint64_t)((int64_t)d->roster.open_groups.count + d->trial.opened) >= d->settings.max_open)
            return false;
        d->trial.opened++;
        *group = (trial_group){group->name, .needed = entry->part->needed, .open = true};
    }
    if (++group->parts == group->needed) {
        d->trial.opened--;
        group->open = false;
    }
    return true;
}

static void weigh_settlements(cluster *c, const queue_transaction *t) {
    for (const queue_settlement *s = t->settlements; s; s = s->next) {
        if (s->verdict == QUEUE_RETRY || s->verdict == QUEUE_RELEASE) continue;
        holding *backlog = &on_trial(c, s->item->entry.destination)->trial.backlog;
        for (const receipt *r = receipt_of(s->item); r; r = receipt_next_part(r)) {
            backlog->count = MAX(backlog->count - 1, 0);
            backlog->bytes = MAX(backlog->bytes - parcel_weight(r->parcel.body.len), 0);
        }
    }
}

static bool fits(depot *d, const queue_entry *entry) {
    uint64_t most = d->settings.max_bytes, bytes = (uint64_t)d->trial.backlog.bytes;
    if (!d->trial.appended) d->trial.was_empty = !d->trial.backlog.count && bytes < most;
    d->trial.appended = true;
    return !most || bytes + entry->body.len <= most || d->trial.was_empty || entry->unlimited;
}

static queue_outcome weigh_appends(cluster *c, queue_transaction *t, map *groups,
                                   void (*admit)(void *, const queue_entry *), void *context) {
    for (const queue_entry *entry = t->appends; entry; entry = entry->next) {
        depot *d = on_trial(c, entry->destination);
        parcel p = parcel_of_entry(entry);
        if (entry->body.len > c->queue.traits.largest_body || parcel_size(&p) > c->largest_entry ||
            !*d->token)
            return QUEUE_TOO_LARGE;
        bool has_room = fits(d, entry);
        if (!has_room && d->settings.drop_when_full && !entry->never_drop) {
            d->unreported.dropped += admit != NULL;
            continue;
        }
        t->too_many_groups = has_room && !admit && entry->part && !part_has_room(d, groups, entry);
        if (!has_room || t->too_many_groups) {
            t->full = entry->destination;
            return QUEUE_FULL;
        }
        d->trial.backlog.count++;
        d->trial.backlog.bytes += parcel_weight(entry->body.len);
        if (admit) admit(context, entry);
    }
    return QUEUE_STORED;
}

queue_outcome room_weigh(cluster *c, queue_transaction *t, void (*admit)(void *, const queue_entry *),
                         void *context) {
    if (!t->appends) return QUEUE_STORED;
    c->trial_number++;
    arena_reset(&c->scratch);
    weigh_settlements(c, t);
    map groups = {0};
    queue_outcome outcome = weigh_appends(c, t, &groups, admit, context);
    map_free(&groups);
    return outcome;
}

bool room_is_known(cluster *c, const queue_transaction *t, int64_t arrived_ms) {
    uint64_t parts = 0;
    for (const queue_entry *entry = t->appends; entry; entry = entry->next) {
        if (!entry->part) continue;
        depot *d = depot_of(c, entry->destination);
        if (lease_is_awaited(d)) return false;
        if (!d->settings.max_open || !depot_is_owned(d)) continue;
        if (!d->writes && depot_has_caught_up(d, 0, d->follower.last_stored)) d->unread_parts = 0;
        parts++;
        bool crowded = d->roster.open_groups.count + d->unread_parts + parts > d->settings.max_open;
        if (crowded && (d->unread_parts || !depot_has_closed_windows(d, arrived_ms))) return false;
    }
    return true;
}

/* ---- Asking the holder ---- */

bool room_is_elsewhere(const depot *d, const queue_entry *entry) {
    return entry->part && d->settings.max_open && !d->lease.held && *d->lease.holder &&
           (uint64_t)d->notice.open_groups >= d->settings.max_open;
}

void room_ask(depot *d, slice key, courier_request *request) {
    cluster *c = d->cluster;
    buffer_clear(&c->encoded);
    field_add_text(&c->encoded, d->destination.name.key);
    field_add_text(&c->encoded, key);
    char to[COURIER_INBOX_SIZE + 4];
    snprintf(to, sizeof to, "%s.ask", d->lease.holder);
    request->patience_ms = 4 * (int64_t)AGAIN_MS;
    courier_send(&c->courier, request, (nats_outgoing){to, buffer_slice(&c->encoded)});
}

void room_answer(courier *from, const nats_message *question) {
    field_reader in = {question->data};
    slice name = field_text(&in), key = field_text(&in);
    depot *d = in.failed ? NULL : depot_named(CONTAINER_OF(from, cluster, courier), name);
    if (d) depot_advance(d);
    bool full = d && depot_is_owned(d) && d->settings.max_open &&
                d->roster.open_groups.count >= d->settings.max_open && !roster_open_group(&d->roster, key);
    courier_tell(from, question->reply.ptr, full ? SLICE("no") : SLICE("yes"));
}
