/* A worker: one loop, on a thread of its own unless it is lent, and the parts that run on it. */
#include "base/random.h"
#include "engine/parts.h"

enum { MEASURE_EVERY_MS = 1000 };

typedef struct {
    worker *worker;
    void (*function)(worker *, void *);
    void *argument;
} call;

static void run_call(void *argument) {
    call *c = argument;
    c->function(c->worker, c->argument);
}

void worker_call(worker *w, void (*function)(worker *, void *), void *argument) {
    loop_call(w->loop, run_call, &(call){w, function, argument});
}

typedef struct {
    bool (*function)(worker *, error *);
    error *err;
    bool ok;
} fallible_call;

static void run_fallible(worker *w, void *argument) {
    fallible_call *t = argument;
    t->ok = t->function(w, t->err);
}

bool worker_try(worker *w, bool (*function)(worker *, error *), error *err) {
    fallible_call t = {.function = function, .err = err};
    worker_call(w, run_fallible, &t);
    return t.ok;
}

void workers_call(engine *e, void (*function)(worker *, void *), void *argument) {
    for (size_t i = 0; i < e->worker_count; i++)
        worker_call(&e->workers[i], function, argument);
}

bool engine_runs_here(const engine *e) {
    for (size_t i = 0; i < e->worker_count; i++) {
        if (loop_is_mine(e->workers[i].loop)) return true;
    }
    return false;
}

static void on_measure(timer *t) {
    worker *w = CONTAINER_OF(t, worker, measure);
    /* A sink's hook may have filled it, or events were still waiting in it when it was last asked. */
    version_check_wear(w);
    w->lua_bytes = script_memory(w->plan->script);
    timer_start(w->loop, t, MEASURE_EVERY_MS);
}

void worker_reconcile(worker *w) {
    outlets_reconcile(w);
    if (w->index == 0) {
        schedule_reconcile(w);
        sweeper_reconcile(w);
    }
    w->measure.fire = on_measure;
    if (w->plan && loop_uv(w->loop)) on_measure(&w->measure);
}

static void observe_event(void *context, const event_outcome *outcome) {
    const engine_observer *observer = &((worker *)context)->engine->options.observer;
    observer->event(observer->context, outcome);
}

static void check_wear(void *context) {
    version_check_wear(context);
}

static bool open_parts(worker *w, error *err) {
    engine *e = w->engine;
    const engine_options *options = &e->options;
    w->random = loop_clock(w->loop) ? 0 : random_seed(); /* A test can be repeated. */
    w->client = options->client ? options->client : http_client_create(w->loop, NULL, err);
    if (!w->client) return false;
    if (options->host_sinks.deliver &&
        !(w->host_client = host_client_create(w->loop, options->host_sinks, err)))
        return false;
    w->blobs = (blob_context){.loop = w->loop,
                              .client = w->client,
                              .disk = e->blob_thread,
                              .data_dir = options->data_dir,
                              .memory = options->blobs};
    w->outboxes = (outbox_context){
        .queue = options->queue, .blobs = &w->blobs, .lineage = e->lineage, .log = options->log};
    w->sinks = (sink_context){.loop = w->loop,
                              .queue = options->queue,
                              .client = w->client,
                              .host_client = w->host_client ? w->host_client : w->client,
                              .outboxes = &w->outboxes,
                              .log = options->log,
                              .observed = &e->observed,
                              .observe = options->observer.attempt,
                              .context = options->observer.context};
    ingress_options intake = {.loop = w->loop,
                              .queue = options->queue,
                              .outboxes = &w->outboxes,
                              .log = options->log,
                              .report = &w->received,
                              .observed = &e->observed,
                              .observe = observe_event,
                              .after_failure = check_wear,
                              .context = w};
    w->ingress = ingress_create(&intake, err);
    return w->ingress && serve_open(w, err);
}

static void close_parts(worker *w, void *unused) {
    (void)unused;
    loop_cancel(&w->renewal);
    timer_stop(w->loop, &w->measure);
    timer_stop(w->loop, &w->reconcile_again);
    serve_close(w);
    ingress_free(w->ingress);
    plan_release(w->plan);
    sources_release(w->sources);
    outbox_context_clear(&w->outboxes);
    host_client_free(w->host_client);
    if (!w->engine->options.client) http_client_close(w->client);
}

bool worker_open(worker *w, error *err) {
    w->loop = w->engine->options.loop;
    if (!w->loop) {
        w->thread = loop_thread_create("weir-worker", err);
        if (!w->thread) return false;
        w->loop = loop_thread_loop(w->thread);
    }
    return worker_try(w, open_parts, err);
}

void worker_close(worker *w) {
    if (!w->loop) return;
    worker_call(w, close_parts, NULL);
    /* What was closed frees itself in the loop's next turn. */
    if (w->thread)
        loop_thread_free(w->thread);
    else
        loop_turn(w->loop);
}
