/* Whether a transaction may be stored. It is weighed before anything of it is written, on trial copies
 * of the counts, so a refusal has nothing to undo. */
#include "queue/ledger/internal.h"

/* A mark or a group that the transactions on trial would make. */
typedef struct trial_note {
    map_entry entry;
    map *in;
    struct trial_note *next;
    uint32_t parts, needed;
    bool open;
} trial_note;

void admission_begin(ledger *l) {
    l->trial_number++;
    if (!l->trial_notes) return;
    for (trial_note *note = l->trial_notes; note; note = note->next)
        map_remove(note->in, &note->entry);
    l->trial_notes = NULL;
    arena_reset(&l->trial_memory);
}

/* `key` lasts until the trial ends. */
static trial_note *add_note(ledger *l, map *in, slice key) {
    trial_note *note = arena_alloc(&l->trial_memory, sizeof *note);
    if (note) *note = (trial_note){.entry.key = key, .in = in, .next = l->trial_notes};
    if (!note || !map_add(in, &note->entry)) {
        store_fail_for_memory(l->store);
        return NULL;
    }
    return l->trial_notes = note;
}

static account *on_trial(ledger *l, queue_destination *destination) {
    account *a = account_of(destination);
    if (a->trial.number == l->trial_number) return a;
    a->trial.number = l->trial_number;
    a->trial.backlog = a->counts.backlog;
    a->trial.bytes = a->counts.bytes;
    a->trial.opened = 0;
    a->trial.appended = false;
    return a;
}

static trial_note *note_of_group(ledger *l, account *a, slice key) {
    size_t size = sizeof a->number + key.len;
    char *name = arena_alloc(&l->trial_memory, size);
    if (!name) {
        store_fail_for_memory(l->store);
        return NULL;
    }
    account_touch(l, a);
    memcpy(name, &a->number, sizeof a->number);
    if (key.len) memcpy(name + sizeof a->number, key.ptr, key.len);
    map_entry *found = map_find(&l->trial_groups, (slice){name, size});
    if (found) return CONTAINER_OF(found, trial_note, entry);

    trial_note *note = add_note(l, &l->trial_groups, (slice){name, size});
    stored_row group;
    if (note && groups_find_open(l, a, key, &group)) {
        note->open = true;
        note->parts = group.parts;
        note->needed = group.needed;
    }
    return note;
}

static bool may_open_group(ledger *l, account *a) {
    int64_t most = (int64_t)MIN(a->in_force.max_open, INT64_MAX);
    int64_t excess = (int64_t)a->counts.open_groups + a->trial.opened + 1 - most;
    if (excess > 0) groups_close_expired(l, a, (size_t)excess);
    return (int64_t)a->counts.open_groups + a->trial.opened < most;
}

/* Every part is taken to bring its group nearer to closing. A repeated one does not, so a single
 * atomic commit may leave more groups open than `max_open`; the next one then finds no room. */
static bool part_has_room(ledger *l, account *a, const queue_entry *entry) {
    trial_note *group = note_of_group(l, a, entry->key);
    if (!group) return true;
    if (!group->open) {
        if (!may_open_group(l, a)) return false;
        a->trial.opened++;
        group->open = true;
        group->parts = 0;
        group->needed = entry->part->needed;
    }
    if (++group->parts == group->needed) {
        a->trial.opened--;
        group->open = false;
    }
    return true;
}

static void weigh_settlements(ledger *l, const queue_transaction *t) {
    for (const queue_settlement *s = t->settlements; s; s = s->next) {
        if (s->verdict == QUEUE_RETRY || s->verdict == QUEUE_RELEASE) continue;
        ticket *leaving = ticket_of(s->item);
        account *a = on_trial(l, s->item->entry.destination);
        uint64_t count = leaving->run ? 1 : row_ticket_of(leaving)->count;
        a->trial.backlog -= MIN(a->trial.backlog, count);
        a->trial.bytes -= MIN(a->trial.bytes, leaving->bytes);
    }
}

static queue_outcome weigh_append(ledger *l, queue_transaction *t, const queue_entry *entry) {
    if (entry->body.len > LEDGER_LARGEST_BODY) return QUEUE_TOO_LARGE;
    account *a = on_trial(l, entry->destination);
    /* Else a sink that refuses each event at once would gather dead letters without end. */
    if (!a->trial.appended) a->trial.was_empty = !a->trial.backlog && a->trial.bytes < a->in_force.max_bytes;
    a->trial.appended = true;

    bool fits = admission_fits(a, entry, a->trial.bytes);
    if (!fits && admission_drops(a, entry)) return QUEUE_STORED;
    t->too_many_groups = fits && entry->part && a->in_force.max_open && !part_has_room(l, a, entry);
    if (!fits || t->too_many_groups) {
        t->full = entry->destination;
        return QUEUE_FULL;
    }
    a->trial.backlog++;
    a->trial.bytes += entry->body.len;
    return QUEUE_STORED;
}

queue_outcome admission_weigh(ledger *l, queue_transaction *t, bool among_others) {
    if (t->mark.len && (map_find(&l->trial_marks, t->mark) || STORE(l, mark_end, t->mark) > l->now_ms))
        return QUEUE_DUPLICATE;
    if (t->appends || among_others) weigh_settlements(l, t);
    for (const queue_entry *entry = t->appends; entry; entry = entry->next) {
        queue_outcome outcome = weigh_append(l, t, entry);
        if (outcome != QUEUE_STORED) return outcome;
    }
    for (const queue_letter *letter = t->letters; letter; letter = letter->next) {
        if (letter->entry.body.len > LEDGER_LARGEST_BODY) return QUEUE_TOO_LARGE;
        on_trial(l, letter->entry.destination)->trial.bytes += letter->entry.body.len;
    }
    if (t->mark.len && among_others) add_note(l, &l->trial_marks, t->mark);
    return QUEUE_STORED;
}
