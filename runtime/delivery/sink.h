/* One sink at work: it fetches its backlog, sends it, and commits what became of each event.
 *
 * A sink belongs to a name, not to a version of the pipeline, so its window, breaker and waits carry on
 * across reloads. One worker owns it, and all calls are for that worker's thread. */
#pragma once

#include <pthread.h>

#include "base/metric.h"
#include "outbox/outbox.h"

typedef struct sink sink;

typedef enum { SINK_FLOWING, SINK_HELD, SINK_BREAKER_OPEN } sink_state;

/* What others may know of a sink. Any thread may read it. Its owner initialises the lock. */
typedef struct {
    counter requests, retries, dead_letters;
    counter replies, ignored_replies, skipped_headers;
    histogram request_time;
    _Atomic uint64_t in_flight; /* Events. */
    _Atomic sink_state state;
    _Atomic(queue_destination *) waits_for; /* The full backlog that holds up its results, or NULL. */

    pthread_mutex_t lock; /* Guards the two below. */
    char last_error[200]; /* Never a response's body, nor a secret. */
    int64_t last_error_ms;
} sink_report;

void sink_report_error(sink_report *report, int64_t now_ms, const char *cause);

/* What a worker's sinks share. It outlives them. */
typedef struct {
    loop *loop;
    queue *queue;
    http_client *client;
    http_client *host_client; /* Takes the calls of sinks with `host`. */
    outbox_context *outboxes;
    logger *log;

    /* While `*observed` is not 0, `observe` hears of each attempt at each event. `outcome` is "delivered",
     * "retry", "dead" or "dropped"; `status` is 0 without a response. */
    const _Atomic int *observed;
    void (*observe)(void *context, slice sink, slice record, const char *outcome, int status);
    void *context;
} sink_context;

/* It holds the plan, and starts to deliver in a later turn. `report` outlives it. */
sink *sink_create(const sink_context *context, const plan_sink *settings, sink_report *report, error *err);

/* Attempts that begin from now on use these settings. */
void sink_update(sink *s, const plan_sink *settings);

/* Gives back to the queue what it has fetched and not yet sent, and fetches anew: after a pause, or before
 * a purge or a move. `done` runs, never inside the call, when those items are back. One at a time. */
void sink_recall(sink *s, task *done);

/* While hurried, batches do not wait to fill. For draining. */
void sink_hurry(sink *s);

/* Starts no more attempts, and gives back what is unsent. When those in flight are settled, the sink frees
 * itself and `done` runs, never inside the call. */
void sink_stop(sink *s, task *done);

/* After sink_stop: abandons the attempts in flight, whose events stay queued, and settlements that the
 * queue keeps refusing, so that `done` comes soon. */
void sink_abort(sink *s);
