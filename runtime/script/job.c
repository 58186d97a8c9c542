#include "script/job.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/units.h"
#include "base/utf8.h"
#include "script/verdict.h"

#define NOTHING_SENT "nothing was sent"
#define CRASH_REASON "the pipeline failed"

enum { LONGEST_REASON = 1024 };

/* A copy that lasts until the job ends, or `otherwise`. A job keeps one text. */
static const char *keep_text(script_job *job, slice text, const char *otherwise) {
    free(job->internal.texts);
    job->internal.texts = text.len ? slice_dup(utf8_cut(text, LONGEST_REASON)) : NULL;
    return job->internal.texts ? job->internal.texts : otherwise;
}

void job_refuse(run *r, int status, slice reason) {
    script_job *job = r->job;
    job->status = status;
    job->reason = job->detail =
        keep_text(job, reason, status < 500 ? "the pipeline rejected it" : "try again later");
}

void job_drop(run *r, slice why) {
    r->job->dropped = true;
    r->job->detail = keep_text(r->job, why, NULL);
}

static void fail(script_job *job, int status, const char *reason, const char *detail) {
    job->status = status;
    job->crashed = status == 500;
    job->retry_after_ms = status == 503 ? SCRIPT_SHORT_OF_MEMORY_RETRY_MS : 0;
    job->reason = reason;
    job->detail = keep_text(job, slice_of(detail), reason);
}

static void fail_spent(run *r, vm_position where, const char *spent) {
    error detail;
    run_report_spent(r, where, spent, NOTHING_SENT, &detail);
    fail(r->job, 500, CRASH_REASON, detail.message);
}

static void fail_outputs(run *r, vm_position where) {
    char spent[64];
    snprintf(spent, sizeof spent, "used up its budget of %zu outputs", r->script->plan.limits.outputs);
    fail_spent(r, where, spent);
}

static void fail_in_lua(run *r, const vm_failure *failure) {
    if (r->too_many_outputs) {
        fail_outputs(r, (vm_position){failure->file, failure->line});
    } else if (failure->kind == VM_FAILURE_ERROR && r->blame && strstr(failure->message, r->blame)) {
        job_refuse(r, r->blamed_status, slice_of(r->blame));
    } else {
        error detail;
        run_report(r, failure, NOTHING_SENT, &detail);
        bool bystander = failure->kind == VM_FAILURE_CROWDED;
        fail(r->job, bystander ? 503 : 500, bystander ? SCRIPT_SHORT_OF_MEMORY : CRASH_REASON,
             detail.message);
    }
}

bool job_check_output(run *r, const error *err) {
    if (err && err->kind == ERROR_TOO_LARGE) {
        job_refuse(r, 413, slice_of(err->message));
    } else if (err && err->kind != ERROR_NO_MEMORY) {
        vm_failure failure = {.kind = VM_FAILURE_ERROR};
        memcpy(failure.message, err->message, sizeof failure.message);
        fail_in_lua(r, &failure);
    } else if (err || !run_account(r)) {
        fail_in_lua(r, &(vm_failure){.kind = VM_FAILURE_CROWDED});
    } else if (r->job->outbox->count > r->script->plan.limits.outputs) {
        fail_outputs(r, (vm_position){0});
    }
    return !job_failed(r);
}

/* ---- Ending ---- */

/* The outputs stay charged until the job ends. */
static void finish(run *r) {
    script_job *job = r->job;
    if (list_holds(&r->script->uploading_runs, &r->link)) list_remove(&r->script->uploading_runs, &r->link);
    if (job_failed(r)) {
        job->dropped = job->unmatched = false;
        outbox_clear(job->outbox);
    }
    job->internal.charged = MIN(job->outbox->bytes, r->charged);
    r->charged -= job->internal.charged;
    job->internal.running = NULL;
    run_end(r);
}

static void finish_later(run *r) {
    script_job *job = r->job;
    finish(r);
    job->done(job);
}

static void fail_upload(run *r, const char *cause) {
    log_limited(r->script->options.log, LOG_LEVEL_WARN, SLICE(""),
                "a claim check could not store its data: %s; " NOTHING_SENT, cause);
    fail(r->job, 503, "the data could not be stored", cause);
}

static void wall_time_is_up(timer *t) {
    run *r = CONTAINER_OF(t, run, wall);
    char spent[80];
    snprintf(spent, sizeof spent, "used up its %s wall time budget",
             units_duration(r->script->plan.limits.wall_ms).text);
    if (r->fiber) {
        fail_spent(r, fiber_where(r->fiber), spent);
    } else {
        fail_upload(r, spent);
    }
    finish_later(r);
}

/* The time before the first wait is left out: the CPU budget bounds it, and most jobs need no timer. */
static void start_wall_timer(run *r) {
    if (r->wall.fire) return;
    r->wall.fire = wall_time_is_up;
    timer_start(r->script->loop, &r->wall, r->script->plan.limits.wall_ms);
}

/* Uploads end in about the order they began, so the search is short. */
static void uploaded(outbox *box, const error *err) {
    list_each (link, &box->plan->script->uploading_runs) {
        run *r = CONTAINER_OF(link, run, link);
        if (r->job->outbox != box) continue;
        if (err) fail_upload(r, err->message);
        finish_later(r);
        return;
    }
}

/* Takes how a stretch of Lua ended. True if the job has its result; false if it waits. */
static bool conclude(run *r, fiber_status status, const vm_failure *failure) {
    if (status != FIBER_WAITING) r->fiber = NULL;
    if (status == FIBER_FAILED) fail_in_lua(r, failure);
    if (status != FIBER_WAITING) {
        if (job_failed(r) || !r->job->outbox->uploads) return true;
        list_append(&r->script->uploading_runs, &r->link);
        outbox_upload(r->job->outbox, uploaded);
    }
    start_wall_timer(r);
    return false;
}

/* ---- Running ---- */

static int timer_step(lua_State *L, void *context) {
    run *r = context;
    if (r->awaiting == AWAIT_HANDLER) {
        verdict_conclude(L, r, 1);
        return 0;
    }
    run_push_handler(L, r, r->handler);
    return 1;
}

/* The steps that the job needs, or NULL if C has done it all. */
static vm_step prepare(run *r) {
    script *s = r->script;
    const script_job *job = r->job;
    switch (job->kind) {
    case SCRIPT_ROUTE:
        /* Handlers get copies. Copying notes in the original that its memory is shared, and no more. */
        r->event = (event *)job->event;
        return route_advance(r) ? route_step : NULL;
    case SCRIPT_WEBHOOK:
        r->handler = &s->webhooks[job->webhook - s->plan.webhooks].receive;
        return webhook_step;
    case SCRIPT_TIMER:
        r->handler = &s->timers[job->timer - s->plan.timers];
        return timer_step;
    case SCRIPT_COMPLETE:
        r->handler = &s->joins[job->join - s->plan.joins].complete;
        return join_step;
    case SCRIPT_EXPIRED:
        r->handler = &s->joins[job->join - s->plan.joins].expired;
        return join_step;
    }
    return NULL;
}

bool script_job_run(script *s, script_job *job) {
    plan_hold(&s->plan);
    job->internal.script = s;
    job->status = 202;
    run *r = run_begin(s, job);
    if (!r) {
        fail(job, 503, SCRIPT_SHORT_OF_MEMORY, NULL);
        outbox_clear(job->outbox);
        return true;
    }
    job->internal.running = r;

    vm_failure failure;
    fiber_status status = FIBER_DONE;
    vm_step step = prepare(r);
    if (step) {
        s->current = r;
        status = fiber_start(s->vm, &r->budget, step, r, &r->fiber, &failure);
        s->current = NULL;
    }
    if (!conclude(r, status, &failure)) return false;
    finish(r);
    return true;
}

static void resume(run *r) {
    vm_failure failure;
    r->script->current = r;
    fiber_status status = fiber_resume(r->fiber, &failure);
    r->script->current = NULL;
    if (status == FIBER_WAITING && fiber_is_paused(r->fiber))
        loop_yield_in(r->script->loop, &r->script->paused_runs, &r->unpause);
    if (conclude(r, status, &failure)) finish_later(r);
}

static void on_unpause(task *t) {
    resume(CONTAINER_OF(t, run, unpause));
}

/* Many waits can end in one turn of the loop, and each script may then use its whole budget. */
void job_resume(run *r) {
    r->unpause.run = on_unpause;
    if (loop_overdue(r->script->loop)) fiber_ask_pause(r->fiber);
    resume(r);
}

void script_job_end(script_job *job) {
    script *s = job->internal.script;
    if (!s) return;
    if (job->internal.running) {
        fail(job, 503, "the event was cancelled", NULL);
        finish(job->internal.running);
    }
    if (job->internal.charged) vm_refund(s->vm, job->internal.charged);
    if (job->internal.texts) {
        free(job->internal.texts);
        job->reason = job->detail = NULL;
    }
    memset(&job->internal, 0, sizeof job->internal);
    plan_release(&s->plan);
}
