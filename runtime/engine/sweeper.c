/* Removes the expired blobs of directory stores, and has the queue forget them. */
#include <stdlib.h>

#include "engine/parts.h"
#include "queue/admin.h"

enum { SHORTEST_REST_MS = 500, LONGEST_REST_MS = 10 * 60 * 1000 };

typedef struct sweeper {
    worker *worker;
    task_thread *thread;
    timer rest;
    int64_t last_ms;
    plan *plan; /* Held while a sweep is under way. */
    task sweep, swept;
    _Atomic bool stopping;
} sweeper;

static bool last_named(void *context, slice name, int64_t *when_ms, error *err) {
    const sweeper *s = context;
    if (s->stopping) return error_set(err, ERROR_UNAVAILABLE, "weir is stopping");
    return queue_blob_last_named(s->worker->engine->options.queue, name, when_ms, err);
}

/* On the sweeper's thread. */
static void sweep(task *t) {
    sweeper *s = CONTAINER_OF(t, sweeper, sweep);
    const engine_options *options = &s->worker->engine->options;
    int64_t now_ms = clock_now_ms(NULL), longest_ttl_ms = 0;
    bool ok = true;
    error err;
    for (size_t i = 0; i < s->plan->blob_store_count; i++) {
        const blob_store *store = &s->plan->blob_stores[i];
        longest_ttl_ms = MAX(longest_ttl_ms, store->ttl_ms);
        if (store->kind == BLOB_DIRECTORY)
            ok = blob_sweep(store, options->data_dir, now_ms, last_named, s, &err) && ok;
    }
    ok = ok && queue_forget_blobs(options->queue, now_ms - longest_ttl_ms, &err);
    if (!ok && !s->stopping)
        log_limited(options->log, LOG_LEVEL_WARN, SLICE(""), "cannot remove expired blobs: %s", err.message);
    loop_post(s->worker->loop, &s->swept);
}

static void rest(sweeper *s) {
    const plan *p = s->worker->plan;
    int64_t rest_ms = LONGEST_REST_MS;
    for (size_t i = 0; i < p->blob_store_count; i++) {
        if (p->blob_stores[i].kind == BLOB_DIRECTORY) rest_ms = MIN(rest_ms, p->blob_stores[i].ttl_ms / 4);
    }
    rest_ms = MAX(rest_ms, SHORTEST_REST_MS);
    if (!s->plan && !s->stopping)
        timer_start(s->worker->loop, &s->rest, s->last_ms + rest_ms - loop_now_ms(s->worker->loop));
}

static void on_swept(task *t) {
    sweeper *s = CONTAINER_OF(t, sweeper, swept);
    plan_release(s->plan);
    s->plan = NULL;
    s->last_ms = loop_now_ms(s->worker->loop);
    rest(s);
}

static void on_rested(timer *t) {
    sweeper *s = CONTAINER_OF(t, sweeper, rest);
    if (!s->worker->plan->blob_store_count) return;
    s->plan = plan_hold(s->worker->plan);
    task_thread_post(s->thread, &s->sweep);
}

static sweeper *sweeper_create(worker *w, error *err) {
    sweeper *s = malloc(sizeof *s);
    task_thread *thread = s ? task_thread_create("weir-sweeper", err) : NULL;
    if (!thread) {
        if (!s) error_no_memory(err);
        free(s);
        return NULL;
    }
    *s = (sweeper){.worker = w,
                   .thread = thread,
                   .last_ms = -LONGEST_REST_MS,
                   .rest.fire = on_rested,
                   .sweep.run = sweep,
                   .swept.run = on_swept};
    return s;
}

void sweeper_reconcile(worker *w) {
    if (!w->delivering || w->draining || w->blobs.memory || !w->plan->blob_store_count) return;
    error err;
    if (!w->sweeper) w->sweeper = sweeper_create(w, &err);
    if (w->sweeper)
        rest(w->sweeper);
    else
        log_write(w->engine->options.log, LOG_LEVEL_ERROR, "expired blobs will not be removed: %s",
                  err.message);
}

bool sweeper_stop(worker *w) {
    sweeper *s = w->sweeper;
    if (!s) return true;
    s->stopping = true;
    timer_stop(w->loop, &s->rest);
    if (s->plan) return false;
    task_thread_free(s->thread);
    free(s);
    w->sweeper = NULL;
    return true;
}
