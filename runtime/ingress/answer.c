/* Words the answer to a request whose events all have their status. */
#include "event/record.h"
#include "event/statuses.h"
#include "ingress/intake.h"

/* Buffers that one large answer has grown are given back. */
enum { LARGEST_KEPT_BUFFER = 1 << 20 };

static bool is_retryable(int status) {
    return status == 429 || status >= 500;
}

static uint32_t whole_seconds(int64_t ms) {
    return (uint32_t)MIN((ms + 999) / 1000, UINT32_MAX);
}

static void write_retry_after(buffer *lines, int status, int64_t ms) {
    if (ms > 0 || status == 503) buffer_printf(lines, "Retry-After: %u\r\n", whole_seconds(MAX(ms, 0)));
}

int intake_failure_status(const intake *it) {
    int common = 0;
    bool mixed = false, retryable = false;
    for (size_t i = 0; i < it->count; i++) {
        const member *m = &it->members[i];
        if (!member_failed(m) || m->bystander) continue;
        mixed = mixed || (common && common != m->status);
        retryable = retryable || is_retryable(m->status);
        common = m->status;
    }
    if (!mixed) return common;
    return retryable ? 503 : 400;
}

void intake_send(intake *it, int status, slice body) {
    ingress *in = it->ingress;
    if (in->lines.failed || in->body.failed || in->replies.failed)
        responder_error(it->reply, 503, SLICE(""), "out of memory");
    else
        it->reply.send(it->reply.context, status, buffer_slice(&in->lines), body);
    buffer_recycle(&in->lines, LARGEST_KEPT_BUFFER);
    buffer_recycle(&in->body, LARGEST_KEPT_BUFFER);
    buffer_recycle(&in->replies, LARGEST_KEPT_BUFFER);
}

static void write_reply(intake *it, const outbox_reply *reply, buffer *out) {
    record r;
    error err;
    if (!record_open(reply->record, &r, &err) || !record_encode_structured(&r, &it->memory, out, &err))
        out->failed = true;
}

/* Appends nothing if there are none. */
static void write_replies(intake *it, buffer *out) {
    char before = '[';
    for (size_t i = 0; i < it->count; i++) {
        for (const outbox_reply *reply = it->members[i].outbox.replies; reply; reply = reply->next) {
            buffer_add_char(out, before);
            write_reply(it, reply, out);
            before = ',';
        }
    }
    if (before == ',') buffer_add_char(out, ']');
}

void intake_write_statuses(intake *it, slice replies, buffer *out) {
    event_status *statuses = arena_array(&it->memory, it->count, sizeof *statuses);
    if (!statuses) {
        out->failed = true;
        return;
    }
    for (size_t i = 0; i < it->count; i++) {
        const member *m = &it->members[i];
        statuses[i] = (event_status){.id = m->event->id,
                                     .source = m->event->source,
                                     .status = m->status,
                                     .error = slice_of(m->reason),
                                     .retry_after = whole_seconds(MAX(m->retry_after_ms, 0))};
    }
    statuses_write(out, statuses, it->count, replies);
}

void member_answer_failure(const member *m) {
    buffer lines = {0};
    write_retry_after(&lines, m->status, m->retry_after_ms);
    responder_error(m->intake->reply, m->status, lines.failed ? SLICE("") : buffer_slice(&lines),
                    m->reason ? m->reason : "the event was refused");
    buffer_free(&lines);
}

static void answer_with_reply(intake *it, const outbox_reply *reply) {
    ingress *in = it->ingress;
    if (it->mode == EVENT_STRUCTURED) {
        header_write(&in->lines, SLICE("Content-Type"), SLICE(MEDIA_STRUCTURED));
        write_reply(it, reply, &in->body);
        intake_send(it, 200, buffer_slice(&in->body));
        return;
    }
    record r;
    slice body = {0};
    error err;
    if (!record_open(reply->record, &r, &err) ||
        !record_encode_binary(&r, it->plan->header_values, &it->memory, &in->lines, &body, &err))
        in->lines.failed = true;
    intake_send(it, 200, body);
}

static void answer_with_statuses(intake *it, int status) {
    ingress *in = it->ingress;
    if (status >= 400) {
        int64_t longest_ms = 0;
        bool asked = false; /* Unasked, "Retry-After: 0" would turn off the sender's own back-off. */
        for (size_t i = 0; i < it->count; i++) {
            longest_ms = MAX(longest_ms, it->members[i].retry_after_ms);
            asked = asked || it->members[i].status == 503;
        }
        if (asked || longest_ms > 0) write_retry_after(&in->lines, status, longest_ms);
    }
    header_write(&in->lines, SLICE("Content-Type"), SLICE(MEDIA_JSON));
    intake_write_statuses(it, buffer_slice(&in->replies), &in->body);
    intake_send(it, status, buffer_slice(&in->body));
}

bool intake_all_failed(const intake *it) {
    for (size_t i = 0; i < it->count; i++) {
        if (!member_failed(&it->members[i])) return false;
    }
    return it->count > 0;
}

void intake_answer(intake *it) {
    ingress *in = it->ingress;
    if (it->mode != EVENT_BATCH && member_failed(it->members)) {
        member_answer_failure(it->members);
        return;
    }
    if (it->mode != EVENT_BATCH && it->members->outbox.reply_count == 1) {
        answer_with_reply(it, it->members->outbox.replies);
        return;
    }
    write_replies(it, &in->replies);
    int failure = intake_failure_status(it);
    int success = in->replies.len ? 200 : 202;
    if (failure) {
        answer_with_statuses(it, intake_all_failed(it) ? failure : 207);
    } else if (it->always_statuses) {
        answer_with_statuses(it, success);
    } else {
        if (in->replies.len) header_write(&in->lines, SLICE("Content-Type"), SLICE(MEDIA_BATCH));
        intake_send(it, success, buffer_slice(&in->replies));
    }
}
