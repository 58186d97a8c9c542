/* The normal sequence: fetch, run an item's job, and commit its outputs with its settlement.
 *
 * A job that fails is retried by the default policy, then dead-lettered. One whose outputs meet a full
 * backlog is put back without spending an attempt, so that it holds up nothing else. */
#include "engine/inlet.h"

#include <stdlib.h>

#include "base/random.h"
#include "delivery/retry.h"
#include "engine/errand.h"
#include "event/record.h"

enum {
    MOST_AT_ONCE = 1024,
    MOST_BYTES = 8 << 20,
    MOST_PER_FETCH = 128,
    PAUSE_MS = 250, /* After the queue, or memory, has failed. */
    LONGEST_WAIT_FOR_ROOM_MS = 5000,
};

struct inlet {
    worker *worker;
    station *station;
    queue_fetch fetch;
    bool fetching;
    queue_item *ready;
    list running;
    size_t running_bytes;
    task pump;
    timer pause;
    task *stopped; /* Set once it is stopping. */
    bool aborted;
};

typedef struct {
    inlet *inlet;
    list_link link;
    queue_item *item;
    size_t bytes;
    event event;
    errand errand;
    queue_settlement settlement;
    timer commit_again;
} work;

static queue *queue_of(const inlet *in) {
    return in->worker->engine->options.queue;
}

static const event *event_of(const work *w) {
    return w->event.arena ? &w->event : NULL;
}

static void work_end(work *w) {
    inlet *in = w->inlet;
    list_remove(&in->running, &w->link);
    in->running_bytes -= w->bytes;
    in->station->report.in_flight = in->running.count;
    errand_end(&w->errand);
    free(w);
    loop_defer(in->worker->loop, &in->pump);
}

static void on_committed(errand *e);

static void settle(work *w, queue_settlement settlement) {
    w->settlement = settlement;
    w->settlement.item = w->item;
    w->errand.outbox.transaction.settlements = &w->settlement;
    errand_commit(&w->errand, on_committed);
}

static void give_back(work *w) {
    outbox_clear(&w->errand.outbox);
    settle(w, (queue_settlement){.verdict = QUEUE_RELEASE});
}

static void retry(work *w, uint32_t attempts, int64_t delay_ms, const char *why) {
    counter_add(&w->inlet->station->report.retries, 1);
    settle(w, (queue_settlement){.verdict = QUEUE_RETRY,
                                 .delay_ms = delay_ms,
                                 .attempts = attempts,
                                 .tries = w->item->tries + 1,
                                 .reason = arena_copy(&w->errand.memory, slice_of(why))});
}

static void bury(work *w, int status, const char *why) {
    station *s = w->inlet->station;
    letter_cause cause = {.status = status, .detail = slice_of(why), .attempts = w->item->attempts + 1};
    uint64_t letters = 0;
    for (const queue_entry *entry = &w->item->entry; entry;
         entry = w->inlet->fetch.groups ? entry->next : NULL) {
        error err;
        letters++;
        if (outbox_bury(&w->errand.outbox, entry, &cause, NULL, &err)) continue;
        outbox_clear(&w->errand.outbox);
        retry(w, w->item->attempts, PAUSE_MS, err.message);
        return;
    }
    counter_add(&s->report.dead_letters, letters);
    log_limited(w->inlet->worker->engine->options.log, LOG_LEVEL_WARN, s->entry.key,
                "\"%s\": %llu dead-lettered: %s", s->entry.key.ptr, (unsigned long long)letters, why);
    settle(w, (queue_settlement){.verdict = QUEUE_FAILED});
}

static int64_t wait_after(const work *w, uint32_t failures) {
    return retry_backoff_ms(&PLAN_DEFAULT_RETRY, failures, random_fraction(&w->inlet->worker->random));
}

static void on_commit_again(timer *t) {
    errand_commit(&CONTAINER_OF(t, work, commit_again)->errand, on_committed);
}

/* Lets its outputs into that backlog however full it is. False if they were let in already. */
static bool lift_limit(work *w, const queue_destination *destination) {
    bool lifted = false;
    for (queue_entry *entry = w->errand.outbox.transaction.appends; entry; entry = entry->next) {
        if (entry->destination != destination || entry->unlimited) continue;
        entry->unlimited = lifted = true;
    }
    return lifted;
}

/* Whether that backlog cannot shrink until the pipeline's has. Then one of them must give way, and it is not
 * the pipeline's limit: an overfull sink or join refuses senders, so nothing more comes in from outside. */
static bool waits_for_pipeline(const work *w, const queue_destination *full) {
    enum { LONGEST_CHAIN = 64 };
    for (int i = 0; full && full != w->errand.plan->pipeline && i < LONGEST_CHAIN; i++) {
        const station *s = station_find(w->errand.worker->engine, full);
        full = s ? s->report.waits_for : NULL;
    }
    return full == w->errand.plan->pipeline;
}

static void wait_for_room(work *w, const char *why) {
    inlet *in = w->inlet;
    queue_destination *full = w->errand.outbox.transaction.full;
    if (!in->fetch.groups && waits_for_pipeline(w, full) && lift_limit(w, full)) {
        errand_commit(&w->errand, on_committed);
        return;
    }
    in->station->report.waits_for = full;
    outbox_clear(&w->errand.outbox);
    retry(w, w->item->attempts, MIN(wait_after(w, w->item->tries + 1), LONGEST_WAIT_FOR_ROOM_MS), why);
}

static void on_refused(work *w) {
    errand *e = &w->errand;
    error why;
    int status = refusal_explain(queue_of(w->inlet), &e->outbox.transaction, &why);
    if (status == 503 && w->inlet->aborted) {
        give_back(w);
    } else if (status == 503) {
        w->commit_again.fire = on_commit_again;
        timer_start(e->worker->loop, &w->commit_again, PAUSE_MS);
    } else if (status == 429) {
        wait_for_room(w, why.message);
    } else {
        outbox_clear(&e->outbox);
        bury(w, status, why.message);
    }
}

static void on_committed(errand *e) {
    work *w = CONTAINER_OF(e, work, errand);
    if (e->outbox.transaction.outcome != QUEUE_STORED) {
        on_refused(w);
        return;
    }
    if (w->settlement.verdict == QUEUE_DELIVERED) {
        w->inlet->station->report.waits_for = NULL;
        errand_report(e, event_of(w), event_fate_of(&e->job), 202, NULL);
    }
    work_end(w);
}

static void on_job_failed(work *w) {
    const script_job *job = &w->errand.job;
    const char *why = job->detail ? job->detail : job->reason ? job->reason : "the event was refused";
    errand_report(&w->errand, event_of(w), event_fate_of(job), job->status, why);
    sink_report_error(&w->inlet->station->report, loop_wall_ms(w->errand.worker->loop), why);

    plan_retry policy = PLAN_DEFAULT_RETRY;
    uint32_t attempts = w->item->attempts + 1;
    bool expired = loop_wall_ms(w->errand.worker->loop) - w->item->since_ms >= policy.expire_ms;
    if (verdict_of_status(job->status) == VERDICT_DEAD || attempts >= policy.attempts || expired)
        bury(w, job->status, why);
    else
        retry(w, attempts,
              job->retry_after_ms > 0 ? MIN(job->retry_after_ms, policy.cap_ms) : wait_after(w, attempts),
              why);
}

static void on_job_finished(errand *e) {
    work *w = CONTAINER_OF(e, work, errand);
    if (e->job.status >= 400) {
        on_job_failed(w);
        return;
    }
    if (!w->inlet->fetch.groups) lift_limit(w, e->plan->pipeline);
    settle(w, (queue_settlement){.verdict = QUEUE_DELIVERED});
}

/* A group's outputs descend from its part that has come furthest. */
static bool inherit_route(work *w, record *first, error *err) {
    outbox *box = &w->errand.outbox;
    if (!record_open(w->item->entry.body, first, err)) return false;
    box->path = first->route.path;
    box->ancestry = (ancestry){first->route.hops, first->route.ancestor};
    for (const queue_entry *part = w->item->entry.next; w->inlet->fetch.groups && part; part = part->next) {
        record r;
        if (!record_open(part->body, &r, err)) return false;
        if (r.route.hops > box->ancestry.hops) box->ancestry = (ancestry){r.route.hops, r.route.ancestor};
    }
    return true;
}

static void run_event(work *w, const record *r) {
    errand *e = &w->errand;
    error err;
    if (!record_event(r, &e->memory, &w->event, &err)) {
        w->event = (event){.arena = NULL};
        if (err.kind == ERROR_NO_MEMORY)
            retry(w, w->item->attempts, PAUSE_MS, err.message);
        else
            bury(w, 400, err.message);
        return;
    }
    e->job.kind = SCRIPT_ROUTE;
    e->job.event = &w->event;
    errand_run(e, on_job_finished);
}

/* The queue only counts a group's parts, and a reload may have changed which ones `complete` relies on. */
static bool has_every_part(const queue_item *group, plan_texts names) {
    for (size_t i = 0; i < names.count; i++) {
        const queue_entry *entry = &group->entry;
        while (entry && !(entry->part && slice_equal(entry->part->slot, names.items[i])))
            entry = entry->next;
        if (!entry) return false;
    }
    return true;
}

static void run_group(work *w) {
    errand *e = &w->errand;
    e->job.join = plan_join_for(e->plan, w->inlet->station->destination);
    bool complete = w->item->complete && has_every_part(w->item, e->job.join->parts);
    e->job.kind = complete ? SCRIPT_COMPLETE : SCRIPT_EXPIRED;
    e->job.group = w->item;
    if (complete || e->job.join->has_expired)
        errand_run(e, on_job_finished);
    else
        bury(w, 408, "the group expired before it was complete, and the join has no \"expired\"");
}

static bool work_begin(inlet *in) {
    work *w = calloc(1, sizeof *w);
    if (!w) return false;
    w->inlet = in;
    w->item = in->ready;
    in->ready = in->ready->next;
    for (const queue_entry *entry = &w->item->entry; entry; entry = in->fetch.groups ? entry->next : NULL)
        w->bytes += entry->body.len;
    list_append(&in->running, &w->link);
    in->running_bytes += w->bytes;
    in->station->report.in_flight = in->running.count;
    errand_init(&w->errand, in->worker);

    record first;
    error err;
    if (in->stopped)
        give_back(w);
    else if (!inherit_route(w, &first, &err))
        bury(w, 400, err.message);
    else if (in->fetch.groups)
        run_group(w);
    else
        run_event(w, &first);
    return true;
}

static void on_fetched(queue_fetch *fetch) {
    inlet *in = CONTAINER_OF(fetch, inlet, fetch);
    in->fetching = false;
    in->ready = fetch->items;
    if (in->ready || in->stopped)
        loop_yield(in->worker->loop, &in->pump);
    else
        timer_start(in->worker->loop, &in->pause, PAUSE_MS);
}

static void fetch_more(inlet *in) {
    if (in->fetching || in->running.count + MOST_PER_FETCH > MOST_AT_ONCE || in->running_bytes >= MOST_BYTES)
        return;
    in->fetching = true;
    in->fetch.max_bytes = MOST_BYTES - in->running_bytes;
    queue_fetch_start(queue_of(in), &in->fetch);
}

static void on_pump(task *t) {
    inlet *in = CONTAINER_OF(t, inlet, pump);
    loop *l = in->worker->loop;
    while (in->ready) {
        if (!work_begin(in)) {
            timer_start(l, &in->pause, PAUSE_MS);
            return;
        }
        if (!in->ready || !loop_overdue(l)) continue;
        loop_yield(l, &in->pump);
        return;
    }
    if (!in->stopped) {
        fetch_more(in);
    } else if (!in->fetching && !in->running.count) {
        timer_stop(l, &in->pause);
        loop_cancel(&in->pump);
        loop_defer(l, in->stopped);
        free(in);
    }
}

static void on_pause_over(timer *t) {
    inlet *in = CONTAINER_OF(t, inlet, pause);
    loop_defer(in->worker->loop, &in->pump);
}

inlet *inlet_create(worker *w, station *s, error *err) {
    inlet *in = malloc(sizeof *in);
    if (!in) {
        error_no_memory(err);
        return NULL;
    }
    *in = (inlet){.worker = w,
                  .station = s,
                  .fetch = {.destination = s->destination,
                            .groups = s->destination != w->plan->pipeline,
                            .max_count = MOST_PER_FETCH,
                            .wait = true,
                            .loop = w->loop,
                            .done = on_fetched},
                  .pump.run = on_pump,
                  .pause.fire = on_pause_over};
    loop_defer(w->loop, &in->pump);
    return in;
}

void inlet_stop(inlet *in, task *done) {
    in->stopped = done;
    if (in->fetching) queue_fetch_interrupt(queue_of(in), &in->fetch);
    loop_defer(in->worker->loop, &in->pump);
}

void inlet_abort(inlet *in) {
    in->aborted = true;
    list_each (link, &in->running) {
        work *w = CONTAINER_OF(link, work, link);
        if (!w->errand.waiting && !timer_running(in->worker->loop, &w->commit_again)) continue;
        timer_stop(in->worker->loop, &w->commit_again);
        errand_cancel(&w->errand);
        give_back(w);
    }
}
