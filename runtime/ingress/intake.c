/* Takes a request, and runs each of its events through the script.
 *
 * Events run in order. One that waits for a service lets the next begin, and a request that has used up
 * the loop's turn lets other work go first. */
#include "ingress/intake.h"

#include <stdlib.h>

#include "ingress/negotiation.h"
#include "json/scan.h"

enum { MOST_SPARE_INTAKES = 64, MOST_SPARE_BYTES = 4 << 20 };

static void on_resume(task *t);

static intake *intake_begin(ingress *in, const script_request *request, responder reply) {
    list_link *spare = in->spare.last;
    if (spare) list_remove(&in->spare, spare);
    intake *it = spare ? CONTAINER_OF(spare, intake, link) : calloc(1, sizeof *it);
    if (!it) {
        responder_error(reply, 503, SLICE(""), "out of memory");
        return NULL;
    }
    in->spare_bytes -= it->memory.held;
    *it = (intake){.ingress = in,
                   .plan = plan_hold(in->plan),
                   .request = *request,
                   .reply = reply,
                   .began_ns = clock_steady_ns(),
                   .memory = it->memory,
                   .resume.run = on_resume};
    list_append(&in->busy, &it->link);
    return it;
}

static void keep_spare(ingress *in, intake *it) {
    arena_reset(&it->memory);
    if (in->spare.count == MOST_SPARE_INTAKES || in->spare_bytes + it->memory.held > MOST_SPARE_BYTES) {
        arena_free(&it->memory);
        free(it);
        return;
    }
    in->spare_bytes += it->memory.held;
    list_append(&in->spare, &it->link);
}

static void member_end(member *m) {
    script_job_end(&m->job);
    outbox_clear(&m->outbox);
}

void intake_end(intake *it) {
    ingress *in = it->ingress;
    for (size_t i = 0; i < it->count; i++)
        member_end(&it->members[i]);
    if (it->adapter) member_end(it->adapter);
    counter_add(&in->options.report->requests, 1);
    histogram_add(&in->options.report->request_time, clock_steady_ns() - it->began_ns, 1);
    bool script_failed = it->script_failed;
    plan_release(it->plan);
    plan_release(it->renewed);
    list_remove(&in->busy, &it->link);
    keep_spare(in, it);
    if (script_failed) in->options.after_failure(in->options.context);
}

void intake_refuse(intake *it, int status, slice header_lines, const char *cause) {
    counter_add(&it->ingress->options.report->refused_requests, 1);
    responder_error(it->reply, status, header_lines, cause);
    intake_end(it);
}

void member_init(member *m, intake *it) {
    m->intake = it;
    outbox_init(&m->outbox, it->ingress->options.outboxes, it->plan, &it->memory);
    m->outbox.path = it->request.path;
    m->outbox.ancestry.ancestor = it->ingress->next_ancestor++;
    m->outbox.has_caller = true;
    m->job.outbox = &m->outbox;
}

void member_fail(member *m, event_fate fate, int status, const char *reason) {
    m->fate = fate;
    m->status = status;
    m->reason = reason;
    outbox_clear(&m->outbox);
}

void member_take_result(member *m) {
    m->waiting = false;
    m->fate = event_fate_of(&m->job);
    m->status = m->job.status;
    m->retry_after_ms = m->job.retry_after_ms;
    if (member_failed(m)) m->reason = m->job.reason;
    if (m->status >= 500) m->intake->script_failed = true;
}

static void commit_when_ready(intake *it) {
    if (it->started == it->count && !it->waiting) intake_commit(it);
}

static void on_job_done(script_job *job) {
    member *m = CONTAINER_OF(job, member, job);
    member_take_result(m);
    m->intake->waiting--;
    commit_when_ready(m->intake);
}

static void run_member(intake *it, member *m) {
    if (member_failed(m)) return;
    m->job.kind = SCRIPT_ROUTE;
    m->job.event = m->event;
    m->job.done = on_job_done;
    if (script_job_run(m->outbox.plan->script, &m->job)) {
        member_take_result(m);
    } else {
        m->waiting = true;
        it->waiting++;
    }
}

/* After a member's failure: whether it has left the Lua state full, so that the rest must not run there.
 * They get a fresh state once. Each full one lives until the request ends, so the next time they fail. */
static bool leave_full_state(intake *it, const member *failed) {
    if (!script_worn_out(failed->outbox.plan->script)) return false;
    it->ingress->options.after_failure(it->ingress->options.context);
    for (; (it->state_was_full || it->renewed) && it->started < it->count; it->started++) {
        member *m = &it->members[it->started];
        if (member_failed(m)) continue;
        member_fail(m, FATE_DEFERRED, 503, SCRIPT_SHORT_OF_MEMORY);
        m->retry_after_ms = SCRIPT_SHORT_OF_MEMORY_RETRY_MS;
    }
    it->state_was_full = true;
    return true;
}

static void follow_renewal(intake *it) {
    plan *current = it->ingress->plan;
    if (it->renewed || current == it->plan || current->generation != it->plan->generation) return;
    it->renewed = plan_hold(current);
    for (size_t i = it->started; i < it->count; i++)
        it->members[i].outbox.plan = current;
}

/* Runs at least one member. */
static void run_members(intake *it) {
    const ingress_options *options = &it->ingress->options;
    size_t first = it->started;
    uint64_t began_ns = clock_steady_ns();
    do {
        member *m = &it->members[it->started++];
        run_member(it, m);
        if (UNLIKELY(m->status >= 500) && leave_full_state(it, m)) break;
    } while (it->started < it->count && !loop_overdue(options->loop));
    histogram_add(&options->report->script_time, clock_steady_ns() - began_ns, it->started - first);

    if (it->started < it->count) loop_yield(options->loop, &it->resume);
    commit_when_ready(it);
}

static void on_resume(task *t) {
    intake *it = CONTAINER_OF(t, intake, resume);
    follow_renewal(it);
    run_members(it);
}

void intake_route(intake *it, event_member *events, size_t count) {
    it->members = arena_array(&it->memory, count, sizeof(member));
    if (!it->members) {
        intake_refuse(it, 503, SLICE(""), "out of memory");
        return;
    }
    it->count = count;
    for (size_t i = 0; i < count; i++) {
        member *m = &it->members[i];
        member_init(m, it);
        m->event = &events[i].event;
        if (events[i].error) member_fail(m, FATE_INVALID, 400, events[i].error);
    }
    if (!count)
        intake_commit(it);
    else if (loop_overdue(it->ingress->options.loop))
        loop_yield(it->ingress->options.loop, &it->resume);
    else
        run_members(it);
}

static void refuse_undecodable(intake *it, const error *err) {
    static const int statuses[] = {
        [ERROR_INVALID] = 400,   [ERROR_UNSUPPORTED] = 415, [ERROR_TOO_LARGE] = 413,
        [ERROR_NOT_FOUND] = 400, [ERROR_UNAVAILABLE] = 503, [ERROR_NO_MEMORY] = 503};
    intake_refuse(it, statuses[err->kind], SLICE(""), err->message);
}

static void take_events(intake *it) {
    decode_options options = plan_decoding(it->plan, it->plan->header_values);
    event_message message;
    error err;
    if (!event_decode_message(it->request.headers, it->request.body, &options, &it->memory, &message, &err)) {
        refuse_undecodable(it, &err);
        return;
    }
    it->mode = message.mode;
    it->atomic =
        message.count > 1 && (it->plan->atomic_batches || request_prefers_strict(it->request.headers));
    if (it->atomic && !queue_traits_of(it->ingress->options.queue).atomic) {
        intake_refuse(it, 400, SLICE(""),
                      "this queue cannot commit a batch all or nothing; leave out Prefer: handling=strict");
        return;
    }
    intake_route(it, message.members, message.count);
}

void ingress_take(ingress *in, const script_request *request, responder reply) {
    /* Once more, because the plan may have changed while the body came. */
    if (ingress_screen(in, request, false, reply)) return;
    const plan_webhook *webhook = plan_webhook_at(in->plan, request->path);
    if (!webhook && !slice_is(request->method, "POST")) {
        download_start(in, download_store_at(in->plan, request->path), request->path, reply);
        return;
    }
    intake *it = intake_begin(in, request, reply);
    if (!it) return;
    it->webhook = webhook;
    if (webhook)
        webhook_take(it);
    else
        take_events(it);
}

/* One event is taken as a batch of one, so that it gets an entry among the statuses even if it is invalid. */
static bool decode_submission(intake *it, event_message *message, error *err) {
    decode_options options = plan_decoding(it->plan, it->plan->header_values);
    slice json = it->request.body;
    if (json.len > it->plan->limits.body)
        return error_set(err, ERROR_TOO_LARGE, "the text is over limits.body");
    if (slice_starts_with(json_trim(json), SLICE("[")))
        return event_decode_batch(json, &options, &it->memory, message, err);

    event_member *only = arena_array(&it->memory, 1, sizeof *only);
    if (!only) return error_no_memory(err);
    *message = (event_message){.members = only, .count = 1};
    if (event_decode_structured(json, options.max_depth, &it->memory, &only->event, err)) return true;
    only->error = arena_copy(&it->memory, slice_of(err->message)).ptr;
    return only->error && err->kind == ERROR_INVALID;
}

void ingress_submit(ingress *in, slice path, slice json, responder reply) {
    intake *it = intake_begin(in, &(script_request){.path = path, .body = json}, reply);
    if (!it) return;
    it->mode = EVENT_BATCH;
    it->atomic = it->plan->atomic_batches;
    it->always_statuses = true;
    event_message message;
    error err;
    if (decode_submission(it, &message, &err))
        intake_route(it, message.members, message.count);
    else
        refuse_undecodable(it, &err);
}

static void abort_intake(intake *it) {
    static const char stopping[] = "weir is stopping";
    if (it->commit.done) return;
    if (it->adapter && it->adapter->waiting) {
        intake_refuse(it, 503, SLICE(""), stopping);
        return;
    }
    loop_cancel(&it->resume);
    for (size_t i = 0; i < it->count; i++) {
        member *m = &it->members[i];
        if (m->status) continue;
        script_job_end(&m->job);
        m->job = (script_job){0};
        member_fail(m, FATE_DEFERRED, 503, stopping);
    }
    intake_commit(it);
}

void ingress_abort(ingress *in) {
    list_each (link, &in->busy)
        abort_intake(CONTAINER_OF(link, intake, link));
    download_abort_all(in);
}
