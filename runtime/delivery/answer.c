/* From a response to a verdict for each event of the attempt. */
#include <stdio.h>

#include "delivery/state.h"
#include "event/decode.h"
#include "event/statuses.h"
#include "http/fields.h"
#include "json/value.h"

enum { STATUS_OK = 200, STATUS_MULTI = 207, STATUS_FAILED_DEPENDENCY = 424 };

typedef struct {
    char text[96];
} status_text;

static status_text describe_status(const char *whose, int status) {
    status_text out;
    const char *reason = http_status_reason(status);
    snprintf(out.text, sizeof out.text, "%s %d%s%s", whose, status, *reason ? " " : "", reason);
    return out;
}

static delivery_failure failure_in(const http_response *response, verdict kind, const char *cause) {
    return (delivery_failure){
        .verdict = kind,
        .cause = cause,
        .response = {response->status, slice_of(cause), response->headers, response->body},
        .detail = slice_of(cause),
    };
}

static void fail_first(attempt *a, size_t count, const delivery_failure *failure) {
    outcome_report(a, count, failure);
    for (size_t i = 0; i < count; i++)
        outcome_failed(a, i, failure);
}

void answer_fail_all(attempt *a, verdict kind, const error *err) {
    delivery_failure failure = failure_in(&(http_response){0}, kind, err->message);
    fail_first(a, a->count, &failure);
}

/* ---- Deliveries ---- */

static void ignore_replies(attempt *a, const http_response *response) {
    slice name = a->settings->name;
    counter_add(&a->sink->report->ignored_replies, 1);
    if (a->settings->replies == PLAN_REPLIES_IGNORED)
        log_limited(a->sink->context->log, LOG_LEVEL_WARN, name,
                    "sink %s: a reply was ignored, since the sink does not have `replies`", name.ptr);
    else
        log_limited(a->sink->context->log, LOG_LEVEL_WARN, name,
                    "sink %s: a reply was ignored, since it came with status %d and not 200", name.ptr,
                    response->status);
}

/* Settles the first `count` items, which the receiver has taken. */
static void deliver(attempt *a, size_t count, const http_response *response, json_value listed_replies) {
    bool listed = json_count(listed_replies, 1) > 0;
    if (UNLIKELY(listed || event_message_claimed(response->headers))) {
        if (a->settings->replies != PLAN_REPLIES_IGNORED && (listed || response->status == STATUS_OK)) {
            error err;
            if (replies_take(a, count, response, listed ? listed_replies : (json_value){0}, &err)) return;
            verdict kind = err.kind == ERROR_TOO_LARGE ? VERDICT_DEAD : VERDICT_RETRY;
            delivery_failure failure = failure_in(response, kind, err.message);
            fail_first(a, count, &failure);
            return;
        }
        ignore_replies(a, response);
    }
    for (size_t i = 0; i < count; i++)
        outcome_delivered(a, i, response->status);
}

/* ---- A status for each member ---- */

static bool is_delivered(const event_status *member) {
    return member->status && verdict_of_status(member->status) == VERDICT_DELIVERED;
}

static void fail_member(attempt *a, size_t index, const event_status *member, const http_response *response,
                        int64_t asked_ms, size_t report_count) {
    status_text cause = describe_status("the receiver gave the event status", member->status);
    delivery_failure failure = failure_in(response, verdict_of_status(member->status), cause.text);
    if (member->status) {
        failure.response.status = member->status;
        if (member->error.len) failure.response.error = failure.detail = member->error;
    } else {
        bool outage = verdict_of_status(response->status) == VERDICT_OUTAGE;
        failure = failure_in(response, outage ? VERDICT_OUTAGE : VERDICT_RETRY,
                             "the answer has no status for the event");
    }
    failure.asked_ms = MAX(asked_ms, (int64_t)member->retry_after * 1000);
    if (report_count) outcome_report(a, report_count, &failure);
    outcome_failed(a, index, &failure);
}

/* An atomic receiver gives 424 to members that were fine. They go again without those that were not. */
static void settle_members(attempt *a, const event_status *members, const http_response *response,
                           int64_t asked_ms, json_value replies) {
    size_t failures = 0;
    for (size_t i = 0; i < a->count; i++)
        failures += !is_delivered(&members[i]) && members[i].status != STATUS_FAILED_DEPENDENCY;
    bool resend = failures > 0;
    for (size_t i = 0; !resend && i < a->count; i++)
        failures += members[i].status == STATUS_FAILED_DEPENDENCY;

    queue_item *bystanders = NULL, **end = &bystanders;
    size_t delivered = 0;
    for (size_t i = 0; i < a->count; i++) {
        if (is_delivered(&members[i])) {
            a->items[delivered] = a->items[i];
            a->records[delivered++] = a->records[i];
        } else if (resend && members[i].status == STATUS_FAILED_DEPENDENCY) {
            *end = a->items[i];
            end = &a->items[i]->next;
        } else {
            fail_member(a, i, &members[i], response, asked_ms, failures);
            failures = 0;
        }
    }
    *end = NULL;
    if (bystanders) attempt_resend(a, bystanders);
    if (delivered) deliver(a, delivered, response, replies);
}

static bool read_by_hook(attempt *a, const http_response *response, event_status *members, error *err) {
    hook_status *statuses = arena_array(&a->memory, a->count, sizeof *statuses);
    if (!statuses) return error_no_memory(err);
    hook_response seen = {.status = response->status, .headers = response->headers, .body = response->body};
    if (!a->settings->hooks.decode(a->settings, &seen, a->records, a->count, &a->memory, statuses, err))
        return error_wrap(err, "decode failed");
    for (size_t i = 0; i < a->count; i++)
        members[i] = (event_status){.status = statuses[i].status, .error = statuses[i].error};
    return true;
}

static bool read_by_body(attempt *a, const statuses_body *body, event_status *members, error *err) {
    for (size_t i = 0; i < a->count; i++) {
        event ev;
        if (record_read_event(a->records[i], &a->memory, &ev, err))
            members[i] = (event_status){.id = ev.id, .source = ev.source};
    }
    return statuses_match(body, members, a->count, &a->memory, err);
}

/* Without a `body`, the sink's `decode` reads the response. */
static void read_members(attempt *a, const http_response *response, const statuses_body *body,
                         int64_t asked_ms) {
    error err;
    event_status *members = arena_array(&a->memory, a->count, sizeof *members);
    if (!members) error_no_memory(&err);
    if (members && (body ? read_by_body(a, body, members, &err) : read_by_hook(a, response, members, &err))) {
        settle_members(a, members, response, asked_ms, body ? body->replies : (json_value){0});
        return;
    }
    delivery_failure failure = failure_in(response, VERDICT_RETRY, err.message);
    fail_first(a, a->count, &failure);
}

/* ---- The whole ---- */

/* Holds the sink if the receiver asks for that, and returns for how long. */
static int64_t honour_retry_after(attempt *a, const http_response *response) {
    sink *s = a->sink;
    int64_t wait_ms;
    if ((response->status != 429 && response->status != 503) ||
        !http_parse_retry_after(header_value(response->headers, SLICE("retry-after")),
                                loop_wall_ms(s->context->loop), &wait_ms))
        return 0;
    wait_ms = MIN(wait_ms, a->settings->retry.cap_ms);
    gate_hold(&s->gate, a->ticket, sink_now_ms(s) + wait_ms);
    return wait_ms;
}

static void read_failure(attempt *a, const http_response *response) {
    int64_t asked_ms = honour_retry_after(a, response);
    const plan_sink *settings = a->settings;
    statuses_body body;
    error err;
    /* Replies lie two levels down in the body. */
    unsigned depth = (unsigned)MIN(settings->plan->limits.depth, (size_t)EVENT_MAX_DEPTH) + 2;
    if (settings->batch.count && statuses_open(response->body, depth, &a->memory, &body, &err)) {
        read_members(a, response, &body, asked_ms);
        return;
    }
    if (a->count > 1 && verdict_halves_batch(response->status)) {
        attempt_halve(a);
        return;
    }
    status_text cause = describe_status("the receiver answered", response->status);
    delivery_failure failure =
        response->status == STATUS_MULTI
            ? failure_in(response, VERDICT_RETRY, "the receiver answered 207 with no readable statuses")
            : failure_in(response, verdict_of_status(response->status), cause.text);
    failure.detail = response->body;
    failure.asked_ms = asked_ms;
    fail_first(a, a->count, &failure);
}

void answer_read(attempt *a, const http_response *response) {
    bool taken = verdict_of_status(response->status) == VERDICT_DELIVERED;
    if (taken && a->settings->hooks.decode)
        read_members(a, response, NULL, 0);
    else if (taken && !(response->status == STATUS_MULTI && a->settings->batch.count))
        deliver(a, a->count, response, (json_value){0});
    else
        read_failure(a, response);
}
