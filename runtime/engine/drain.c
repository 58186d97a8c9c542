/* Stops an engine in steps: no more requests, then no more backlog if it would be lost, then no more
 * deliveries. Each step is waited for until the deadline; what is left then is cut short. */
#include <time.h>

#include "engine/parts.h"
#include "queue/admin.h"

bool engine_await(engine *e, bool (*ready)(void *context), void *context, uint64_t deadline_ns) {
    loop *lent = e->options.loop;
    for (long nap_ns = 50000;; nap_ns = MIN(nap_ns * 2, 2000000)) {
        if (lent && loop_is_mine(lent)) loop_turn(lent);
        if (ready(context)) return true;
        if (clock_steady_ns() >= deadline_ns) return false;
        nanosleep(&(struct timespec){.tv_nsec = nap_ns}, NULL);
    }
}

static void stop_taking(worker *w, void *unused) {
    (void)unused;
    w->draining = true;
    serve_drain(w);
    schedule_reconcile(w);
    outlets_hurry(w);
}

static void stop_delivering(worker *w, void *unused) {
    (void)unused;
    w->delivering = false;
    outlets_reconcile(w);
}

static void cut_short(worker *w, void *unused) {
    (void)unused;
    ingress_abort(w->ingress);
    schedule_abort(w);
    outlets_abort(w);
}

static void hang_up(worker *w, void *unused) {
    (void)unused;
    serve_close(w);
}

static void note_requests(worker *w, void *busy) {
    if (w->server_busy || !ingress_idle(w->ingress) || w->ticks.count) *(bool *)busy = true;
}

static void note_deliveries(worker *w, void *busy) {
    if (w->outlets.count) *(bool *)busy = true;
}

static void note_commits(worker *w, void *busy) {
    /* Requests that were still arriving have reached ingress since the last look. */
    ingress_abort(w->ingress);
    bool sweeping = !sweeper_stop(w);
    if (sweeping || !ingress_idle(w->ingress) || w->ticks.count || w->outlets.count) *(bool *)busy = true;
}

static bool none_busy(engine *e, void (*note)(worker *, void *busy)) {
    bool busy = false;
    workers_call(e, note, &busy);
    return !busy;
}

static bool requests_are_over(void *context) {
    engine *e = context;
    return none_busy(e, note_requests) && !e->submitted_bytes;
}

static bool deliveries_are_over(void *context) {
    return none_busy(context, note_deliveries);
}

static bool all_is_over(void *context) {
    engine *e = context;
    return none_busy(e, note_commits) && !e->submitted_bytes;
}

static void note_backlog(void *busy, const queue_stats *stats) {
    if (stats->backlog && !stats->paused && !stats->parked) *(bool *)busy = true;
}

static bool backlog_is_empty(void *context) {
    const engine *e = context;
    bool busy = false;
    error err;
    return queue_visit_stats(e->options.queue, note_backlog, &busy, &err) && !busy;
}

void engine_drain(engine *e, int64_t patience_ms) {
    uint64_t deadline_ns =
        clock_steady_ns() + (uint64_t)MIN(MAX(patience_ms, 0), INT64_MAX / 2000000) * 1000000;
    pthread_mutex_lock(&e->lock);
    e->draining = true;
    pthread_mutex_unlock(&e->lock);

    workers_call(e, stop_taking, NULL);
    engine_await(e, requests_are_over, e, deadline_ns);
    if (e->started_ms && !queue_traits_of(e->options.queue).durable)
        engine_await(e, backlog_is_empty, e, deadline_ns);
    workers_call(e, stop_delivering, NULL);
    engine_await(e, deliveries_are_over, e, deadline_ns);

    workers_call(e, cut_short, NULL);
    engine_await(e, all_is_over, e, UINT64_MAX);
    workers_call(e, hang_up, NULL);
    engine_await(e, all_is_over, e, UINT64_MAX);
}
