#include "delivery/clerk.h"

#include <stdlib.h>

enum {
    FIRST_WAIT_MS = 20,
    LONGEST_WAIT_MS = 1000,
    MOST_SPARE_SLIPS = 64,
    /* Past any of these, the clerk is congested. */
    MOST_ITEMS = 8192,
    MOST_BYTES = 16 << 20,
    MOST_LACKING_ROOM = 128,
};

static slice name_of(const clerk *c) {
    return queue_destination_name(c->destination);
}

static clerk_slip *slip_at(list_link *link) {
    return CONTAINER_OF(link, clerk_slip, link);
}

/* ---- Slips ---- */

clerk_slip *clerk_slip_open(clerk *c, plan *p) {
    clerk_slip *slip = c->spare.first ? slip_at(list_shift(&c->spare)) : calloc(1, sizeof *slip);
    if (!slip) return NULL;
    arena memory = slip->memory;
    *slip = (clerk_slip){.clerk = c, .plan = p ? plan_hold(p) : NULL, .memory = memory};
    outbox_init(&slip->box, c->context->outboxes, p, &slip->memory);
    slip->next_settlement = &slip->box.transaction.settlements;
    return slip;
}

static void slip_free(clerk_slip *slip) {
    arena_free(&slip->memory);
    free(slip);
}

static void slip_lighten(clerk_slip *slip, size_t items, size_t bytes) {
    slip->weight_items -= items;
    slip->weight_bytes -= bytes;
    slip->clerk->weight_items -= items;
    slip->clerk->weight_bytes -= bytes;
}

void clerk_slip_discard(clerk_slip *slip) {
    clerk *c = slip->clerk;
    slip_lighten(slip, slip->weight_items, slip->weight_bytes);
    c->releases -= slip->releases;
    if (slip->lacks_room && --c->lacking_room == 0) c->report->waits_for = NULL;
    outbox_clear(&slip->box);
    plan_release(slip->plan);
    arena_reset(&slip->memory);
    if (c->spare.count < MOST_SPARE_SLIPS)
        list_insert(&c->spare, c->spare.first, &slip->link);
    else
        slip_free(slip);
}

static void slip_weigh(clerk_slip *slip, size_t items, size_t bytes) {
    slip->weight_items += items;
    slip->weight_bytes += bytes;
    slip->clerk->weight_items += items;
    slip->clerk->weight_bytes += bytes;
}

static queue_settlement *slip_write(clerk_slip *slip, queue_item *item, queue_verdict outcome) {
    queue_settlement *settlement = arena_alloc(&slip->memory, sizeof *settlement);
    if (!settlement) return NULL;
    *settlement = (queue_settlement){.item = item, .verdict = outcome};
    *slip->next_settlement = settlement;
    slip->next_settlement = &settlement->next;
    return settlement;
}

bool clerk_slip_add(clerk_slip *slip, queue_item *item, queue_verdict outcome) {
    slip_weigh(slip, 1, item->entry.body.len);
    return slip_write(slip, item, outcome) != NULL;
}

static void slip_give_back(clerk_slip *slip) {
    for (queue_settlement *s = slip->box.transaction.settlements; s; s = s->next)
        clerk_settle(slip->clerk, s->item, QUEUE_RELEASE);
    clerk_slip_discard(slip);
}

/* ---- Refusals ---- */

static void wait_to_try_again(clerk *c) {
    if (timer_running(c->context->loop, &c->again)) return;
    timer_start(c->context->loop, &c->again, c->again_ms);
    c->again_ms = MIN(c->again_ms * 2, LONGEST_WAIT_MS);
}

static void slip_wait(clerk_slip *slip) {
    clerk *c = slip->clerk;
    if (c->abandoning) {
        slip_give_back(slip);
        return;
    }
    slip->was_refused = true;
    list_append(&c->refused, &slip->link);
    wait_to_try_again(c);
}

/* The forwarded entry carries the letter that it was made from, so burying it gives that letter. */
static void slip_keep_letter(clerk_slip *slip, const char *why) {
    clerk *c = slip->clerk;
    const queue_transaction *refused = &slip->box.transaction;
    log_limited(c->context->log, LOG_LEVEL_WARN, name_of(c),
                "sink %s: a dead letter stays in the local store, since %s cannot take it: %s",
                name_of(c).ptr, queue_destination_name(refused->appends->destination).ptr, why);
    error err;
    clerk_slip *local = clerk_slip_open(c, slip->plan);
    if (local && outbox_bury(&local->box, refused->appends, &(letter_cause){0}, NULL, &err) &&
        clerk_slip_add(local, refused->settlements->item, QUEUE_FAILED)) {
        clerk_slip_discard(slip);
        slip_weigh(local, 0, local->box.bytes);
        list_append(&c->ready, &local->link);
        loop_defer(c->context->loop, &c->flush);
        return;
    }
    if (local) clerk_slip_discard(local);
    slip_wait(slip);
}

static void slip_refused(clerk_slip *slip) {
    clerk *c = slip->clerk;
    const queue_transaction *refused = &slip->box.transaction;
    bool full = refused->outcome == QUEUE_FULL;
    if (slip->forwards_letter && (full || refused->outcome == QUEUE_TOO_LARGE)) {
        slip_keep_letter(slip, full ? "its backlog is full" : "the queue holds nothing so large");
        return;
    }
    if (full) c->report->waits_for = refused->full;
    if (full && !slip->lacks_room) {
        slip->lacks_room = true;
        c->lacking_room++;
        log_limited(c->context->log, LOG_LEVEL_WARN, name_of(c), "sink %s: its replies wait for room in %s",
                    name_of(c).ptr, queue_destination_name(refused->full).ptr);
    } else if (!slip->was_refused) {
        log_limited(c->context->log, LOG_LEVEL_ERROR, name_of(c),
                    "sink %s: the result of an attempt cannot be stored yet: %s", name_of(c).ptr,
                    refused->outcome == QUEUE_TOO_LARGE ? "it is too large for the queue"
                                                        : "storage is failing");
    }
    slip_wait(slip);
}

/* ---- Committing ---- */

static void slip_stored(clerk_slip *slip) {
    clerk *c = slip->clerk;
    if (slip->was_refused) c->again_ms = FIRST_WAIT_MS;
    if (slip->hasten_when_stored)
        queue_hasten(c->context->queue, c->destination);
    else if (slip->has_outages)
        c->outage_waiters = true;
    clerk_slip_discard(slip);
}

static void on_committed(queue_commit *commit) {
    clerk *c = CONTAINER_OF(commit, clerk_slip, commit)->clerk;
    for (queue_transaction *t = commit->transactions, *next; t; t = next) {
        next = t->next;
        clerk_slip *slip = CONTAINER_OF(t, clerk_slip, box.transaction);
        list_remove(&c->committing, &slip->link);
        if (t->outcome == QUEUE_STORED)
            slip_stored(slip);
        else
            slip_refused(slip);
    }
    loop_defer(c->context->loop, c->progress);
}

static void commit_all(clerk *c, list *slips) {
    if (!slips->first) return;
    clerk_slip *first = slip_at(slips->first);
    list_each (link, slips)
        slip_at(link)->box.transaction.next = link->next ? &slip_at(link->next)->box.transaction : NULL;
    list_move_all(&c->committing, slips);
    first->commit = (queue_commit){
        .transactions = &first->box.transaction, .loop = c->context->loop, .done = on_committed};
    queue_commit_start(c->context->queue, &first->commit);
}

static void close_turn(clerk_slip **slip, list *into) {
    if (*slip) list_append(into, &(*slip)->link);
    *slip = NULL;
}

static void flush(task *t) {
    clerk *c = CONTAINER_OF(t, clerk, flush);
    list removals = {0};
    close_turn(&c->removals, &removals);
    commit_all(c, &removals);
    close_turn(&c->retries, &c->ready);
    commit_all(c, &c->ready);
}

static void slip_make_ready(clerk_slip *slip) {
    list_append(&slip->clerk->ready, &slip->link);
    loop_defer(slip->clerk->context->loop, &slip->clerk->flush);
}

static void on_uploaded(outbox *box, const error *err) {
    clerk_slip *slip = CONTAINER_OF(box, clerk_slip, box);
    clerk *c = slip->clerk;
    list_remove(&c->uploading, &slip->link);
    if (!err) {
        slip_make_ready(slip);
    } else if (slip->forwards_letter) {
        slip_keep_letter(slip, err->message);
    } else {
        log_limited(c->context->log, LOG_LEVEL_WARN, name_of(c),
                    "sink %s: its replies wait to be offloaded: %s", name_of(c).ptr, err->message);
        slip_wait(slip);
    }
}

static void slip_advance(clerk_slip *slip) {
    if (!slip->box.uploads) {
        slip_make_ready(slip);
    } else if (slip->clerk->abandoning) {
        slip_give_back(slip);
    } else {
        list_append(&slip->clerk->uploading, &slip->link);
        outbox_upload(&slip->box, on_uploaded);
    }
}

void clerk_slip_submit(clerk_slip *slip) {
    slip_weigh(slip, 0, slip->box.bytes);
    slip_advance(slip);
}

/* Returns whether the slip has any settlement left. */
static bool slip_release_due(clerk_slip *slip) {
    clerk *c = slip->clerk;
    int64_t waited_ms = loop_now_ms(c->context->loop) - slip->retried_ms;
    for (queue_settlement **link = &slip->box.transaction.settlements, *s; (s = *link);) {
        bool due = s->delay_ms <= waited_ms || (s->outage && slip->hasten_when_stored);
        if (s->verdict != QUEUE_RETRY || !due) {
            link = &s->next;
            continue;
        }
        *link = s->next;
        slip_lighten(slip, 1, s->item->entry.body.len);
        clerk_settle(c, s->item, QUEUE_RELEASE);
    }
    return slip->box.transaction.settlements != NULL;
}

static void try_again(timer *t) {
    clerk *c = CONTAINER_OF(t, clerk, again);
    queue_item *postponed = c->postponed;
    c->postponed = NULL;
    clerk_release(c, postponed);
    while (c->refused.first) {
        clerk_slip *slip = slip_at(list_shift(&c->refused));
        if (slip_release_due(slip))
            slip_advance(slip);
        else
            clerk_slip_discard(slip);
    }
}

/* ---- Settlements without outputs ---- */

static queue_settlement *write_this_turn(clerk *c, clerk_slip **slip, queue_item *item,
                                         queue_verdict outcome) {
    if (UNLIKELY(!*slip)) {
        *slip = clerk_slip_open(c, NULL);
        loop_defer(c->context->loop, &c->flush);
    }
    queue_settlement *settlement = *slip ? slip_write(*slip, item, outcome) : NULL;
    if (UNLIKELY(!settlement)) {
        item->next = NULL;
        clerk_postpone(c, item);
    }
    return settlement;
}

void clerk_settle(clerk *c, queue_item *item, queue_verdict outcome) {
    if (!write_this_turn(c, &c->removals, item, outcome) || outcome != QUEUE_RELEASE) return;
    c->removals->releases++;
    c->releases++;
}

void clerk_retry(clerk *c, queue_item *item, const retry_decision *decision, const char *reason) {
    queue_settlement *settlement = write_this_turn(c, &c->retries, item, QUEUE_RETRY);
    if (!settlement) return;
    settlement->delay_ms = decision->delay_ms;
    settlement->attempts = decision->attempts;
    settlement->tries = decision->tries;
    settlement->outage = decision->outage;
    settlement->reason = arena_copy(&c->retries->memory, slice_of(reason));
    c->retries->retried_ms = loop_now_ms(c->context->loop);
    c->retries->has_outages |= decision->outage;
    slip_weigh(c->retries, 1, item->entry.body.len);
}

void clerk_release(clerk *c, queue_item *items) {
    for (queue_item *item = items, *next; item; item = next) {
        next = item->next;
        clerk_settle(c, item, QUEUE_RELEASE);
    }
}

void clerk_postpone(clerk *c, queue_item *items) {
    for (queue_item *item = items, *next; item; item = next) {
        next = item->next;
        item->next = c->postponed;
        c->postponed = item;
        wait_to_try_again(c);
    }
}

/* ---- The whole ---- */

void clerk_init(clerk *c, const sink_context *context, queue_destination *destination, sink_report *report,
                task *progress) {
    *c = (clerk){
        .context = context,
        .destination = destination,
        .report = report,
        .progress = progress,
        .outage_waiters = true,
        .flush.run = flush,
        .again.fire = try_again,
        .again_ms = FIRST_WAIT_MS,
    };
}

void clerk_free(clerk *c) {
    loop_cancel(&c->flush);
    timer_stop(c->context->loop, &c->again);
    while (c->spare.first)
        slip_free(slip_at(list_shift(&c->spare)));
}

void clerk_hasten(clerk *c) {
    queue_hasten(c->context->queue, c->destination);
    c->outage_waiters = false;
    close_turn(&c->retries, &c->ready);
    const list *unstored[] = {&c->ready, &c->committing, &c->refused};
    for (size_t i = 0; i < COUNT_OF(unstored); i++) {
        list_each (link, unstored[i])
            slip_at(link)->hasten_when_stored = slip_at(link)->has_outages;
    }
}

void clerk_abandon(clerk *c) {
    c->abandoning = true;
    list_move_all(&c->refused, &c->uploading);
    while (c->refused.first)
        slip_give_back(slip_at(list_shift(&c->refused)));
}

bool clerk_is_congested(const clerk *c) {
    return c->weight_items >= MOST_ITEMS || c->weight_bytes >= MOST_BYTES ||
           c->lacking_room >= MOST_LACKING_ROOM;
}

bool clerk_is_empty(const clerk *c) {
    return !c->removals && !c->retries && !c->postponed && !c->ready.first && !c->uploading.first &&
           !c->committing.first && !c->refused.first;
}
