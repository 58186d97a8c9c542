#include "delivery/ledger.h"

#include <stdlib.h>

enum {
    FIRST_WAIT_MS = 20,
    LONGEST_WAIT_MS = 1000,
    MOST_SPARE_SLIPS = 64,
    /* Past any of these, the ledger is congested. */
    MOST_ITEMS = 8192,
    MOST_BYTES = 16 << 20,
    MOST_LACKING_ROOM = 128,
};

static slice name_of(const ledger *l) {
    return queue_destination_name(l->destination);
}

static ledger_slip *slip_at(list_link *link) {
    return CONTAINER_OF(link, ledger_slip, link);
}

/* ---- Slips ---- */

ledger_slip *ledger_slip_open(ledger *l, plan *p) {
    ledger_slip *slip = l->spare.first ? slip_at(list_shift(&l->spare)) : calloc(1, sizeof *slip);
    if (!slip) return NULL;
    arena memory = slip->memory;
    *slip = (ledger_slip){.ledger = l, .plan = p ? plan_hold(p) : NULL, .memory = memory};
    outbox_init(&slip->box, l->context->outboxes, p, &slip->memory);
    slip->next_settlement = &slip->box.transaction.settlements;
    return slip;
}

static void slip_free(ledger_slip *slip) {
    arena_free(&slip->memory);
    free(slip);
}

void ledger_slip_discard(ledger_slip *slip) {
    ledger *l = slip->ledger;
    l->weight_items -= slip->weight_items;
    l->weight_bytes -= slip->weight_bytes;
    l->releases -= slip->releases;
    l->lacking_room -= slip->lacks_room;
    outbox_clear(&slip->box);
    plan_release(slip->plan);
    arena_reset(&slip->memory);
    if (l->spare.count < MOST_SPARE_SLIPS)
        list_insert(&l->spare, l->spare.first, &slip->link);
    else
        slip_free(slip);
}

static void slip_weigh(ledger_slip *slip, size_t items, size_t bytes) {
    slip->weight_items += items;
    slip->weight_bytes += bytes;
    slip->ledger->weight_items += items;
    slip->ledger->weight_bytes += bytes;
}

static queue_settlement *slip_write(ledger_slip *slip, queue_item *item, queue_verdict outcome) {
    queue_settlement *settlement = arena_alloc(&slip->memory, sizeof *settlement);
    if (!settlement) return NULL;
    *settlement = (queue_settlement){.item = item, .verdict = outcome};
    *slip->next_settlement = settlement;
    slip->next_settlement = &settlement->next;
    return settlement;
}

bool ledger_slip_add(ledger_slip *slip, queue_item *item, queue_verdict outcome) {
    slip_weigh(slip, 1, item->entry.body.len);
    return slip_write(slip, item, outcome) != NULL;
}

static void slip_give_back(ledger_slip *slip) {
    for (queue_settlement *s = slip->box.transaction.settlements; s; s = s->next)
        ledger_settle(slip->ledger, s->item, QUEUE_RELEASE);
    ledger_slip_discard(slip);
}

/* ---- Refusals ---- */

static void wait_to_try_again(ledger *l) {
    if (timer_running(l->context->loop, &l->again)) return;
    timer_start(l->context->loop, &l->again, l->again_ms);
    l->again_ms = MIN(l->again_ms * 2, LONGEST_WAIT_MS);
}

static void slip_wait(ledger_slip *slip) {
    ledger *l = slip->ledger;
    if (l->abandoning) {
        slip_give_back(slip);
        return;
    }
    slip->was_refused = true;
    list_append(&l->refused, &slip->link);
    wait_to_try_again(l);
}

/* The forwarded entry carries the letter that it was made from, so burying it gives that letter. */
static void slip_keep_letter(ledger_slip *slip, const char *why) {
    ledger *l = slip->ledger;
    const queue_transaction *refused = &slip->box.transaction;
    log_limited(l->context->log, LOG_LEVEL_WARN, name_of(l),
                "sink %s: a dead letter stays in the local store, since %s cannot take it: %s",
                name_of(l).ptr, queue_destination_name(refused->appends->destination).ptr, why);
    error err;
    ledger_slip *local = ledger_slip_open(l, slip->plan);
    if (local && outbox_bury(&local->box, refused->appends, &(letter_cause){0}, NULL, &err) &&
        ledger_slip_add(local, refused->settlements->item, QUEUE_FAILED)) {
        ledger_slip_discard(slip);
        slip_weigh(local, 0, local->box.bytes);
        list_append(&l->ready, &local->link);
        loop_defer(l->context->loop, &l->flush);
        return;
    }
    if (local) ledger_slip_discard(local);
    slip_wait(slip);
}

static void slip_refused(ledger_slip *slip) {
    ledger *l = slip->ledger;
    const queue_transaction *refused = &slip->box.transaction;
    bool full = refused->outcome == QUEUE_FULL;
    if (slip->forwards_letter && (full || refused->outcome == QUEUE_TOO_LARGE)) {
        slip_keep_letter(slip, full ? "its backlog is full" : "the queue holds nothing so large");
        return;
    }
    if (full && !slip->lacks_room) {
        slip->lacks_room = true;
        l->lacking_room++;
        log_limited(l->context->log, LOG_LEVEL_WARN, name_of(l), "sink %s: its replies wait for room in %s",
                    name_of(l).ptr, queue_destination_name(refused->full).ptr);
    } else if (!slip->was_refused) {
        log_limited(l->context->log, LOG_LEVEL_ERROR, name_of(l),
                    "sink %s: the result of an attempt cannot be stored yet: %s", name_of(l).ptr,
                    refused->outcome == QUEUE_TOO_LARGE ? "it is too large for the queue"
                                                        : "storage is failing");
    }
    slip_wait(slip);
}

/* ---- Committing ---- */

static void slip_stored(ledger_slip *slip) {
    ledger *l = slip->ledger;
    if (slip->was_refused) l->again_ms = FIRST_WAIT_MS;
    if (slip->hasten_when_stored)
        queue_hasten(l->context->queue, l->destination);
    else if (slip->has_outages)
        l->outage_waiters = true;
    ledger_slip_discard(slip);
}

static void on_committed(queue_commit *commit) {
    ledger *l = CONTAINER_OF(commit, ledger_slip, commit)->ledger;
    for (queue_transaction *t = commit->transactions, *next; t; t = next) {
        next = t->next;
        ledger_slip *slip = CONTAINER_OF(t, ledger_slip, box.transaction);
        list_remove(&l->committing, &slip->link);
        if (t->outcome == QUEUE_STORED)
            slip_stored(slip);
        else
            slip_refused(slip);
    }
    loop_defer(l->context->loop, l->progress);
}

static void commit_all(ledger *l, list *slips) {
    if (!slips->first) return;
    ledger_slip *first = slip_at(slips->first);
    list_each (link, slips)
        slip_at(link)->box.transaction.next = link->next ? &slip_at(link->next)->box.transaction : NULL;
    list_move_all(&l->committing, slips);
    first->commit = (queue_commit){
        .transactions = &first->box.transaction, .loop = l->context->loop, .done = on_committed};
    queue_commit_start(l->context->queue, &first->commit);
}

static void close_turn(ledger_slip **slip, list *into) {
    if (*slip) list_append(into, &(*slip)->link);
    *slip = NULL;
}

static void flush(task *t) {
    ledger *l = CONTAINER_OF(t, ledger, flush);
    list removals = {0};
    close_turn(&l->removals, &removals);
    commit_all(l, &removals);
    close_turn(&l->retries, &l->ready);
    commit_all(l, &l->ready);
}

static void slip_make_ready(ledger_slip *slip) {
    list_append(&slip->ledger->ready, &slip->link);
    loop_defer(slip->ledger->context->loop, &slip->ledger->flush);
}

static void on_uploaded(outbox *box, const error *err) {
    ledger_slip *slip = CONTAINER_OF(box, ledger_slip, box);
    ledger *l = slip->ledger;
    list_remove(&l->uploading, &slip->link);
    if (!err) {
        slip_make_ready(slip);
    } else if (slip->forwards_letter) {
        slip_keep_letter(slip, err->message);
    } else {
        log_limited(l->context->log, LOG_LEVEL_WARN, name_of(l),
                    "sink %s: its replies wait to be offloaded: %s", name_of(l).ptr, err->message);
        slip_wait(slip);
    }
}

static void slip_advance(ledger_slip *slip) {
    if (!slip->box.uploads) {
        slip_make_ready(slip);
    } else if (slip->ledger->abandoning) {
        slip_give_back(slip);
    } else {
        list_append(&slip->ledger->uploading, &slip->link);
        outbox_upload(&slip->box, on_uploaded);
    }
}

void ledger_slip_submit(ledger_slip *slip) {
    slip_weigh(slip, 0, slip->box.bytes);
    slip_advance(slip);
}

static void try_again(timer *t) {
    ledger *l = CONTAINER_OF(t, ledger, again);
    queue_item *postponed = l->postponed;
    l->postponed = NULL;
    ledger_release(l, postponed);
    while (l->refused.first)
        slip_advance(slip_at(list_shift(&l->refused)));
}

/* ---- Settlements without outputs ---- */

static queue_settlement *write_this_turn(ledger *l, ledger_slip **slip, queue_item *item,
                                         queue_verdict outcome) {
    if (UNLIKELY(!*slip)) {
        *slip = ledger_slip_open(l, NULL);
        loop_defer(l->context->loop, &l->flush);
    }
    queue_settlement *settlement = *slip ? slip_write(*slip, item, outcome) : NULL;
    if (UNLIKELY(!settlement)) {
        item->next = NULL;
        ledger_postpone(l, item);
    }
    return settlement;
}

void ledger_settle(ledger *l, queue_item *item, queue_verdict outcome) {
    if (!write_this_turn(l, &l->removals, item, outcome) || outcome != QUEUE_RELEASE) return;
    l->removals->releases++;
    l->releases++;
}

void ledger_retry(ledger *l, queue_item *item, const retry_decision *decision, const char *reason) {
    queue_settlement *settlement = write_this_turn(l, &l->retries, item, QUEUE_RETRY);
    if (!settlement) return;
    settlement->delay_ms = decision->delay_ms;
    settlement->attempts = decision->attempts;
    settlement->tries = decision->tries;
    settlement->outage = decision->outage;
    settlement->reason = arena_copy(&l->retries->memory, slice_of(reason));
    l->retries->has_outages |= decision->outage;
    slip_weigh(l->retries, 1, item->entry.body.len);
}

void ledger_release(ledger *l, queue_item *items) {
    for (queue_item *item = items, *next; item; item = next) {
        next = item->next;
        ledger_settle(l, item, QUEUE_RELEASE);
    }
}

void ledger_postpone(ledger *l, queue_item *items) {
    for (queue_item *item = items, *next; item; item = next) {
        next = item->next;
        item->next = l->postponed;
        l->postponed = item;
        wait_to_try_again(l);
    }
}

/* ---- The whole ---- */

void ledger_init(ledger *l, const sink_context *context, queue_destination *destination, task *progress) {
    *l = (ledger){
        .context = context,
        .destination = destination,
        .progress = progress,
        .outage_waiters = true,
        .flush.run = flush,
        .again.fire = try_again,
        .again_ms = FIRST_WAIT_MS,
    };
}

void ledger_free(ledger *l) {
    loop_cancel(&l->flush);
    timer_stop(l->context->loop, &l->again);
    while (l->spare.first)
        slip_free(slip_at(list_shift(&l->spare)));
}

void ledger_hasten(ledger *l) {
    queue_hasten(l->context->queue, l->destination);
    l->outage_waiters = false;
    close_turn(&l->retries, &l->ready);
    const list *unstored[] = {&l->ready, &l->committing, &l->refused};
    for (size_t i = 0; i < COUNT_OF(unstored); i++) {
        list_each (link, unstored[i])
            slip_at(link)->hasten_when_stored = slip_at(link)->has_outages;
    }
}

void ledger_abandon(ledger *l) {
    l->abandoning = true;
    list_move_all(&l->refused, &l->uploading);
    while (l->refused.first)
        slip_give_back(slip_at(list_shift(&l->refused)));
}

bool ledger_is_congested(const ledger *l) {
    return l->weight_items >= MOST_ITEMS || l->weight_bytes >= MOST_BYTES ||
           l->lacking_room >= MOST_LACKING_ROOM;
}

bool ledger_is_empty(const ledger *l) {
    return !l->removals && !l->retries && !l->postponed && !l->ready.first && !l->uploading.first &&
           !l->committing.first && !l->refused.first;
}
