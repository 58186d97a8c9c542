/* What a worker runs for the destinations that it owns: a sink for each sink, and an inlet for the pipeline
 * and each join. They follow names, so one that stays through a reload only takes its new settings. */
#include <stdlib.h>

#include "engine/inlet.h"
#include "engine/parts.h"

enum { RECONCILE_AGAIN_MS = 1000 };

typedef struct {
    list_link link;
    worker *worker;
    const station *station;
    sink *sink;
    inlet *inlet;
    bool stopping;
    task stopped;
    bool recalling;
    task recalled;
} outlet;

static outlet *outlet_for(const worker *w, const queue_destination *destination) {
    list_each (link, &w->outlets) {
        outlet *o = CONTAINER_OF(link, outlet, link);
        if (o->station->destination == destination) return o;
    }
    return NULL;
}

static void on_stopped(task *t) {
    outlet *o = CONTAINER_OF(t, outlet, stopped);
    worker *w = o->worker;
    loop_cancel(&o->recalled);
    list_remove(&w->outlets, &o->link);
    free(o);
    /* A later version may have brought its name back meanwhile. */
    if (w->delivering) outlets_reconcile(w);
}

static void keep_or_stop(outlet *o) {
    const worker *w = o->worker;
    const queue_destination *destination = o->station->destination;
    const plan_sink *settings = plan_sink_for(w->plan, destination);
    bool wanted =
        o->sink ? settings != NULL : destination == w->plan->pipeline || plan_join_for(w->plan, destination);
    if (wanted && w->delivering) {
        if (o->sink) sink_update(o->sink, settings);
        return;
    }
    o->stopping = true;
    o->stopped.run = on_stopped;
    if (o->sink)
        sink_stop(o->sink, &o->stopped);
    else
        inlet_stop(o->inlet, &o->stopped);
}

static void on_reconcile_again(timer *t) {
    outlets_reconcile(CONTAINER_OF(t, worker, reconcile_again));
}

/* `settings` is NULL for an inlet. */
static void ensure(worker *w, const queue_destination *destination, const plan_sink *settings) {
    station *s = station_find(w->engine, destination);
    if (s->owner != w->index || outlet_for(w, destination)) return;
    error err;
    error_no_memory(&err);
    outlet *o = calloc(1, sizeof *o);
    if (o) {
        *o = (outlet){.worker = w, .station = s};
        if (settings)
            o->sink = sink_create(&w->sinks, settings, &s->report, &err);
        else
            o->inlet = inlet_create(w, s, &err);
    }
    if (o && (o->sink || o->inlet)) {
        list_append(&w->outlets, &o->link);
        return;
    }
    free(o);
    log_write(w->engine->options.log, LOG_LEVEL_ERROR, "cannot start \"%s\" yet: %s", s->entry.key.ptr,
              err.message);
    w->reconcile_again.fire = on_reconcile_again;
    timer_start(w->loop, &w->reconcile_again, RECONCILE_AGAIN_MS);
}

void outlets_reconcile(worker *w) {
    list_each (link, &w->outlets) {
        outlet *o = CONTAINER_OF(link, outlet, link);
        if (!o->stopping) keep_or_stop(o);
    }
    if (!w->delivering) return;
    const plan *p = w->plan;
    for (size_t i = 0; i < p->sink_count; i++)
        ensure(w, p->sinks[i].destination, &p->sinks[i]);
    for (size_t i = 0; i < p->join_count; i++)
        ensure(w, p->joins[i].destination, NULL);
    ensure(w, p->pipeline, NULL);
}

void outlets_hurry(worker *w) {
    list_each (link, &w->outlets) {
        outlet *o = CONTAINER_OF(link, outlet, link);
        if (o->sink && !o->stopping) sink_hurry(o->sink);
    }
}

void outlets_abort(worker *w) {
    list_each (link, &w->outlets) {
        outlet *o = CONTAINER_OF(link, outlet, link);
        if (o->stopped.waits_in) continue; /* It has freed itself already. */
        if (o->sink)
            sink_abort(o->sink);
        else
            inlet_abort(o->inlet);
    }
}

typedef struct {
    worker *worker;
    const queue_destination *destination;
    bool asked, over;
} recall;

static void on_recalled(task *t) {
    CONTAINER_OF(t, outlet, recalled)->recalling = false;
}

static void advance_recall(worker *w, void *argument) {
    recall *r = argument;
    outlet *o = outlet_for(w, r->destination);
    r->over = !o || !o->sink || o->stopping || (r->asked && !o->recalling);
    if (r->over || o->recalling) return;
    r->asked = o->recalling = true;
    o->recalled.run = on_recalled;
    sink_recall(o->sink, &o->recalled);
}

static bool recall_is_over(void *context) {
    recall *r = context;
    worker_call(r->worker, advance_recall, r);
    return r->over;
}

void engine_recall(engine *e, queue_destination *destination) {
    enum { PATIENCE_SECONDS = 10 };
    const station *s = station_find(e, destination);
    if (!s) return;
    recall r = {.worker = &e->workers[s->owner], .destination = destination};
    engine_await(e, recall_is_over, &r, clock_steady_ns() + PATIENCE_SECONDS * UINT64_C(1000000000));
}
