/* A request to a webhook: its signature is checked, the script turns it into events, and those are
 * routed as if they had been posted. */
#include "event/record.h"
#include "ingress/intake.h"
#include "ingress/signature.h"

static bool read_events(intake *it, event_member *events, error *err) {
    for (const outbox_reply *made = it->adapter->outbox.replies; made; made = made->next, events++) {
        if (!record_read_event(made->record, &it->memory, &events->event, err)) return false;
    }
    return true;
}

static void route_events(intake *it) {
    size_t count = it->adapter->outbox.reply_count;
    if (count > it->plan->limits.batch) {
        intake_refuse(it, 413, SLICE(""), "the request holds more events than limits.batch");
        return;
    }
    error err;
    event_member *events = arena_array(&it->memory, count, sizeof *events);
    if (!(events ? read_events(it, events, &err) : error_no_memory(&err))) {
        intake_refuse(it, 503, SLICE(""), err.message);
        return;
    }
    it->mode = count == 1 ? EVENT_STRUCTURED : EVENT_BATCH;
    it->atomic = !it->webhook->has_respond;
    intake_route(it, events, count);
}

static void on_adapted(script_job *job) {
    member *adapter = CONTAINER_OF(job, member, job);
    intake *it = adapter->intake;
    member_take_result(adapter);
    if (!member_failed(adapter)) {
        route_events(it);
        return;
    }
    const ingress_options *options = &it->ingress->options;
    counter_add(&options->report->events[adapter->fate], 1);
    if (*options->observed) {
        adapter->event = &(event){.arena = NULL};
        member_observe(adapter);
    }
    member_answer_failure(adapter);
    intake_end(it);
}

void webhook_take(intake *it) {
    const script_request *request = &it->request;
    int64_t now_ms = loop_wall_ms(it->ingress->options.loop);
    error err;
    if (!signature_verify(&it->webhook->verify, request->headers, request->body, now_ms, &err)) {
        log_limited(it->ingress->options.log, LOG_LEVEL_WARN, it->webhook->path,
                    "webhook %s refused a request: %s", it->webhook->path.ptr, err.message);
        intake_refuse(it, err.kind == ERROR_NO_MEMORY ? 503 : 401, SLICE(""), err.message);
        return;
    }
    member *adapter = it->adapter = arena_array(&it->memory, 1, sizeof *adapter);
    if (!adapter) {
        intake_refuse(it, 503, SLICE(""), "out of memory");
        return;
    }
    member_init(adapter, it);
    adapter->waiting = true;
    adapter->job.kind = SCRIPT_WEBHOOK;
    adapter->job.webhook = it->webhook;
    adapter->job.request = request;
    adapter->job.done = on_adapted;
    if (script_job_run(it->plan->script, &adapter->job)) on_adapted(&adapter->job);
}

void webhook_respond(intake *it) {
    ingress *in = it->ingress;
    buffer statuses = {0};
    intake_write_statuses(it, SLICE(""), &statuses);
    slice entries = buffer_slice(&statuses);
    slice_cut(&entries, ':');
    entries = slice_take(entries, entries.len - 1); /* Without the closing brace. */

    int status;
    bool worded = !statuses.failed && script_respond(it->plan->script, it->webhook, &it->request, entries,
                                                     &status, &in->body, &in->lines);
    buffer_free(&statuses);
    if (!worded) {
        /* Not the usual answer: this sender may take a 207 for full success. */
        buffer_clear(&in->body);
        buffer_clear(&in->lines);
        responder_error(it->reply, 500, SLICE(""), "the pipeline failed to answer");
        return;
    }
    if (status < 300 && intake_all_failed(it)) status = intake_failure_status(it);
    intake_send(it, status, buffer_slice(&in->body));
}
