/* From records to a request. A binary body is sent from the queue's own bytes; a structured one is copied
 * once. */
#include "blob/blob.h"
#include "delivery/affinity.h"
#include "delivery/signature.h"
#include "delivery/state.h"
#include "event/data.h"
#include "event/media.h"

/* ---- The events ---- */

static bool presigns(const plan *p) {
    for (size_t i = 0; i < p->blob_store_count; i++) {
        if (blob_store_presigns(&p->blob_stores[i])) return true;
    }
    return false;
}

/* Replaces the record if its `dataref` is one that weir presigns. */
static bool sign_reference(attempt *a, slice *bytes, record *r, error *err) {
    const plan *p = a->settings->plan;
    buffer *reference = &a->sink->text;
    event ev;
    if (!record_event(r, &a->memory, &ev, err)) return false;
    slice old = event_text(&ev, SLICE("dataref"));
    buffer_clear(reference);
    for (size_t i = 0; i < p->blob_store_count; i++) {
        if (!blob_sign_again(&p->blob_stores[i], old, loop_wall_ms(a->sink->context->loop), reference))
            continue;
        if (reference->failed) return error_no_memory(err);
        if (!event_set_string(&ev, SLICE("dataref"), buffer_slice(reference), err)) return false;
        *bytes = record_make(&ev, &r->route, &a->memory);
        return bytes->ptr ? record_open(*bytes, r, err) : error_no_memory(err);
    }
    return true;
}

static bool add_to_batch(attempt *a, const record *r, error *err) {
    buffer_add_char(&a->body, a->count ? ',' : '[');
    return record_encode_structured(r, &a->memory, &a->body, err);
}

/* The trace goes out in headers as well. Most events have none, and are not decoded to learn that. */
static bool add_trace_headers(attempt *a, const record *r, error *err) {
    if (!memmem(a->body.ptr, a->body.len, "\"trace", strlen("\"trace"))) return true;
    event ev;
    if (!record_event(r, &a->memory, &ev, err)) return false;
    const slice names[] = {SLICE("traceparent"), SLICE("tracestate")};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        slice value = event_text(&ev, names[i]);
        if (value.len && header_value_valid(value)) header_write(&a->lines, names[i], value);
    }
    return true;
}

static bool add_alone(attempt *a, const record *r, error *err) {
    const plan_sink *settings = a->settings;
    if (!settings->structured && !settings->host)
        return record_encode_binary(r, settings->header_values, &a->memory, &a->lines, &a->payload, err);
    if (!record_encode_structured(r, &a->memory, &a->body, err)) return false;
    if (a->body.failed) return error_no_memory(err);
    a->payload = buffer_slice(&a->body);
    buffer_add(&a->lines, SLICE("content-type: " MEDIA_STRUCTURED "\r\n"));
    return add_trace_headers(a, r, err);
}

typedef enum { MEMBER_ADDED, MEMBER_DOES_NOT_FIT, MEMBER_EXPIRED, MEMBER_UNREADABLE } member_result;

/* `size` is that of the members so far. What `encode` will make of them is unknown, so their records stand
 * in for that. */
static member_result add_member(attempt *a, const queue_item *item, int64_t now_ms, size_t *size,
                                error *err) {
    const plan_sink *settings = a->settings;
    slice bytes = item->entry.body;
    record r;
    if (!record_open(bytes, &r, err)) return MEMBER_UNREADABLE;
    if (outcome_deadline_ms(settings, item, &r) <= now_ms) return MEMBER_EXPIRED;
    if (item->entry.blob.len && presigns(settings->plan) && !sign_reference(a, &bytes, &r, err))
        return MEMBER_UNREADABLE;

    if (settings->hooks.encode) {
        *size += bytes.len;
    } else {
        if (!(settings->batch.count ? add_to_batch(a, &r, err) : add_alone(a, &r, err)))
            return MEMBER_UNREADABLE;
        *size = a->body.len + strlen("]");
    }
    if (a->count && *size > settings->batch.bytes) return MEMBER_DOES_NOT_FIT;
    a->records[a->count] = bytes;
    return MEMBER_ADDED;
}

void request_fill(attempt *a, window_lane *lane, size_t most) {
    sink *s = a->sink;
    int64_t now_ms = loop_wall_ms(s->context->loop);
    if (most > 1) buffer_reserve(&a->body, MIN(lane->bytes / lane->count * most, a->settings->batch.bytes));
    for (size_t size = 0; lane->first && a->count < most;) {
        size_t body_len = a->body.len;
        error err;
        member_result result = add_member(a, lane->first, now_ms, &size, &err);
        if (LIKELY(result == MEMBER_ADDED)) {
            a->items[a->count++] = window_shift(&s->window, lane);
            continue;
        }
        a->body.len = body_len;
        a->lines.len = 0;
        if (result == MEMBER_DOES_NOT_FIT) return;
        if (result == MEMBER_EXPIRED)
            outcome_expired(s, window_shift(&s->window, lane));
        else
            outcome_unreadable(s, window_shift(&s->window, lane), &err);
    }
}

/* ---- The request ---- */

/* The members of a lane agree on both URL and address, so the first speaks for all. */
static bool choose_address(attempt *a, error *err) {
    sink *s = a->sink;
    const plan_sink *settings = a->settings;
    record r;
    a->url = settings->urls;
    if (!record_open(a->records[0], &r, err)) return false;
    if (settings->url_count > 1) {
        size_t index = affinity_of(settings, &r, &s->scratch, &s->text);
        a->url += index == AFFINITY_NONE ? s->next_url++ % settings->url_count : index;
    }
    return !r.route.address.len || url_join(a->url, r.route.address, (slice){0}, &a->target, err);
}

bool request_build(attempt *a, error *err) {
    const plan_sink *settings = a->settings;
    if (!choose_address(a, err)) return false;
    if (settings->hooks.encode) {
        if (!settings->hooks.encode(settings, a->records, a->count, &a->body, &a->lines, err)) {
            if (err->kind != ERROR_NO_MEMORY) err->kind = ERROR_INVALID;
            return error_wrap(err, "encode failed");
        }
        a->payload = buffer_slice(&a->body);
    } else if (settings->batch.count) {
        buffer_add_char(&a->body, ']');
        buffer_add(&a->lines, SLICE("content-type: " MEDIA_BATCH "\r\n"));
        a->payload = buffer_slice(&a->body);
    }
    a->own_lines_len = a->lines.len;
    return !(a->body.failed || a->lines.failed) || error_no_memory(err);
}

static void add_signature(attempt *a) {
    sink *s = a->sink;
    buffer_clear(&s->text);
    signature_write_id(&s->text, a->records, a->count, &s->scratch);
    signature_write_headers(&a->lines, a->settings->signing_keys, buffer_slice(&s->text),
                            loop_wall_ms(s->context->loop), a->payload);
    a->lines.failed |= s->text.failed;
}

bool request_finish(attempt *a, error *err) {
    const plan_sink *settings = a->settings;
    a->lines.len = a->own_lines_len;
    if (a->authorization.len) header_write(&a->lines, SLICE("authorization"), a->authorization);
    if (settings->signing_keys.count) add_signature(a);
    header_lines_add_missing(&a->lines, settings->headers);
    if (settings->replies != PLAN_REPLIES_IGNORED) buffer_add(&a->lines, SLICE("prefer: reply\r\n"));
    return !a->lines.failed || error_no_memory(err);
}
