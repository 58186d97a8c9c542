/* The timers of weir.every. They follow names, so a reload keeps their rhythm. A run that is still going
 * when the next is due makes that one lapse. */
#include <stdlib.h>

#include "base/random.h"
#include "engine/errand.h"

typedef struct {
    list_link link;
    worker *worker;
    timer timer;
    int64_t interval_ms, last_due_ms;
    bool running;
    errand errand;
    char name[];
} tick;

/* NULL when it should not run any more. */
static const plan_timer *settings_of(const tick *t) {
    const worker *w = t->worker;
    for (size_t i = 0; w->delivering && !w->draining && i < w->plan->timer_count; i++) {
        if (slice_is(w->plan->timers[i].name, t->name)) return &w->plan->timers[i];
    }
    return NULL;
}

static void retime(tick *t) {
    loop *l = t->worker->loop;
    const plan_timer *settings = settings_of(t);
    if (settings) {
        t->interval_ms = MAX(settings->interval_ms, 1);
        timer_start(l, &t->timer, t->last_due_ms + t->interval_ms - loop_now_ms(l));
        return;
    }
    timer_stop(l, &t->timer);
    if (t->running) return;
    list_remove(&t->worker->ticks, &t->link);
    free(t);
}

static void end_run(tick *t) {
    errand_end(&t->errand);
    t->running = false;
    if (!settings_of(t)) retime(t);
}

static void fail(tick *t, event_fate fate, int status, const char *why) {
    /* The script has logged its own errors. */
    if (fate != FATE_CRASHED)
        log_limited(t->worker->engine->options.log, LOG_LEVEL_WARN, slice_of(t->name),
                    "every \"%s\": nothing was sent this time: %s", t->name, why ? why : "it was refused");
    outbox_clear(&t->errand.outbox);
    errand_report(&t->errand, NULL, fate, status, why);
    end_run(t);
}

static void on_committed(errand *e) {
    tick *t = CONTAINER_OF(e, tick, errand);
    if (e->outbox.transaction.outcome == QUEUE_STORED) {
        errand_report(e, NULL, event_fate_of(&e->job), 202, NULL);
        end_run(t);
        return;
    }
    error why;
    int status = refusal_explain(e->worker->engine->options.queue, &e->outbox.transaction, &why);
    fail(t, status == 429 ? FATE_FULL : FATE_UNAVAILABLE, status, why.message);
}

static void on_job_finished(errand *e) {
    if (e->job.status < 400)
        errand_commit(e, on_committed);
    else
        fail(CONTAINER_OF(e, tick, errand), event_fate_of(&e->job), e->job.status,
             e->job.detail ? e->job.detail : e->job.reason);
}

static void on_due(timer *alarm) {
    tick *t = CONTAINER_OF(alarm, tick, timer);
    int64_t now_ms = loop_now_ms(t->worker->loop);
    t->last_due_ms = now_ms - (now_ms - t->last_due_ms) % t->interval_ms;
    timer_start(t->worker->loop, alarm, t->last_due_ms + t->interval_ms - now_ms);
    if (t->running) return;
    t->running = true;
    errand_init(&t->errand, t->worker);
    t->errand.outbox.path = SLICE("/");
    t->errand.outbox.ancestry.ancestor = random_next(&t->worker->random);
    t->errand.job.kind = SCRIPT_TIMER;
    t->errand.job.timer = settings_of(t);
    errand_run(&t->errand, on_job_finished);
}

static void ensure(worker *w, slice name) {
    list_each (link, &w->ticks) {
        if (slice_is(name, CONTAINER_OF(link, tick, link)->name)) return;
    }
    tick *t = calloc(1, sizeof *t + name.len + 1);
    if (!t) {
        log_write(w->engine->options.log, LOG_LEVEL_ERROR, "every \"%s\" cannot start: out of memory",
                  name.ptr);
        return;
    }
    t->worker = w;
    t->timer.fire = on_due;
    t->last_due_ms = loop_now_ms(w->loop);
    memcpy(t->name, name.ptr, name.len);
    list_append(&w->ticks, &t->link);
}

void schedule_reconcile(worker *w) {
    for (size_t i = 0; w->delivering && i < w->plan->timer_count; i++)
        ensure(w, w->plan->timers[i].name);
    list_each (link, &w->ticks)
        retime(CONTAINER_OF(link, tick, link));
}

void schedule_abort(worker *w) {
    list_each (link, &w->ticks) {
        tick *t = CONTAINER_OF(link, tick, link);
        if (t->errand.waiting) end_run(t);
    }
}
