/* Commits what became of a sink's items, and keeps at it until the queue has taken each settlement.
 *
 * Settlements are written on slips, one slip to a transaction. At the end of a turn they leave in at most
 * two commits: one of those that cannot be refused, so that deliveries go on while storage fails, and
 * one of all the rest. A slip that is refused waits, and is committed again. A retry that falls due
 * meanwhile is given back uncounted, since on a full disk only its delivery can make room.
 *
 * An item that is handed to the clerk is never lost: without memory for its settlement, it is given back
 * to the queue later, and so is sent again. For the sink's thread. */
#pragma once

#include "delivery/retry.h"
#include "delivery/sink.h"

typedef struct clerk clerk;

typedef struct {
    outbox box; /* For the dead letter or the replies that go with the settlements. */

    /* The clerk's own. */
    clerk *clerk;
    list_link link;
    plan *plan;
    arena memory;
    queue_settlement **next_settlement;
    queue_commit commit; /* Of the first slip in a commit. */
    int64_t retried_ms;  /* When the delays of its retries began. */
    size_t weight_items, weight_bytes, releases;
    bool forwards_letter, has_outages, hasten_when_stored, was_refused, lacks_room;
} clerk_slip;

struct clerk {
    const sink_context *context;
    queue_destination *destination;
    sink_report *report;
    task *progress; /* Deferred whenever the answer to one of the questions below may have changed. */

    clerk_slip *removals, *retries; /* This turn's. */
    list ready, uploading, committing, refused, spare;
    queue_item *postponed;
    size_t weight_items, weight_bytes, releases, lacking_room;
    bool abandoning;
    bool outage_waiters; /* Some item may have begun to wait out an outage since the last hastening. */

    task flush;
    timer again;
    int64_t again_ms;
};

/* It must not move afterwards. */
void clerk_init(clerk *c, const sink_context *context, queue_destination *destination, sink_report *report,
                task *progress);

/* The clerk must be empty. */
void clerk_free(clerk *c);

/* For QUEUE_DELIVERED, QUEUE_DROPPED and QUEUE_RELEASE. */
void clerk_settle(clerk *c, queue_item *item, queue_verdict outcome);
void clerk_retry(clerk *c, queue_item *item, const retry_decision *decision, const char *reason);

/* These two give a list of items back untried: now, or after a pause when memory has run out. */
void clerk_release(clerk *c, queue_item *items);
void clerk_postpone(clerk *c, queue_item *items);

/* A slip for settlements that have outputs, or NULL. It holds the plan. The caller stages in its `box`,
 * adds its items, and then submits or discards it, all in one turn. Discarding leaves the items with the
 * caller. If a slip's `forwards_letter` is set and that letter cannot go, it is stored locally instead. */
clerk_slip *clerk_slip_open(clerk *c, plan *p);
bool clerk_slip_add(clerk_slip *slip, queue_item *item, queue_verdict outcome);
void clerk_slip_submit(clerk_slip *slip);
void clerk_slip_discard(clerk_slip *slip);

/* Ends the waits of all items that met an outage, also of those whose settlements are not stored yet. */
void clerk_hasten(clerk *c);

/* From now on, the items of a slip that is refused, or that waits for an upload, go back to the queue. */
void clerk_abandon(clerk *c);

/* Whether so much waits to be stored that the sink should not add to it. */
bool clerk_is_congested(const clerk *c);

/* Whether an item that was given back has yet to reach the queue. */
static inline bool clerk_is_releasing(const clerk *c) {
    return c->releases || c->postponed;
}

bool clerk_is_empty(const clerk *c);
