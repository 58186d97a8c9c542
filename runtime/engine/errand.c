#include "engine/errand.h"

void errand_init(errand *e, worker *w) {
    *e = (errand){.worker = w, .plan = plan_hold(w->plan), .job.outbox = &e->outbox};
    outbox_init(&e->outbox, &w->outboxes, e->plan, &e->memory);
}

static void on_job_done(script_job *job) {
    errand *e = CONTAINER_OF(job, errand, job);
    e->waiting = false;
    e->next_step(e);
}

void errand_run(errand *e, void (*then)(errand *)) {
    e->next_step = then;
    e->job.done = on_job_done;
    uint64_t began_ns = clock_steady_ns();
    e->waiting = !script_job_run(e->plan->script, &e->job);
    histogram_add(&e->worker->internal.script_time, clock_steady_ns() - began_ns, 1);
    if (!e->waiting) then(e);
}

static void on_committed(queue_commit *commit) {
    errand *e = CONTAINER_OF(commit, errand, commit);
    e->next_step(e);
}

void errand_commit(errand *e, void (*then)(errand *)) {
    e->next_step = then;
    e->commit =
        (queue_commit){.transactions = &e->outbox.transaction, .loop = e->worker->loop, .done = on_committed};
    queue_commit_start(e->worker->engine->options.queue, &e->commit);
}

void errand_report(errand *e, const event *ev, event_fate fate, int status, const char *detail) {
    const engine *owner = e->worker->engine;
    counter_add(&e->worker->internal.events[fate], 1);
    if (!owner->observed) return;
    event_outcome outcome = {.event = ev ? ev : &(event){.arena = NULL},
                             .path = e->outbox.path,
                             .internal = true,
                             .fate = fate,
                             .status = status,
                             .detail = detail,
                             .outputs = &e->outbox};
    owner->options.observer.event(owner->options.observer.context, &outcome);
}

void errand_cancel(errand *e) {
    script_job_end(&e->job);
    e->job = (script_job){0};
    e->waiting = false;
}

void errand_end(errand *e) {
    if (e->job.status >= 500) version_check_wear(e->worker);
    script_job_end(&e->job);
    outbox_clear(&e->outbox);
    arena_free(&e->memory);
    plan_release(e->plan);
}
