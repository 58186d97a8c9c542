/* A transaction that has no caller: an emitted event, a join's callback, or a timer's. Its owner runs the
 * job, may stage more, and commits. For one worker's thread. */
#pragma once

#include "engine/parts.h"

typedef struct errand {
    worker *worker;
    plan *plan;
    arena memory;
    outbox outbox;
    script_job job;
    queue_commit commit;
    bool waiting; /* Its job is. */
    void (*next_step)(struct errand *);
} errand;

/* On the worker's current plan, which it holds. It must not move afterwards. */
void errand_init(errand *e, worker *w);

/* Runs `job`, which the caller has filled in. `then` may run inside the call. */
void errand_run(errand *e, void (*then)(errand *));

/* Commits the outbox. `then` runs later. */
void errand_commit(errand *e, void (*then)(errand *));

/* Counts what became of it, and tells observers. `ev` is NULL when it is not an event's. */
void errand_report(errand *e, const event *ev, event_fate fate, int status, const char *detail);

/* Gives up its job, if that is waiting. */
void errand_cancel(errand *e);

/* Not while it commits. */
void errand_end(errand *e);
