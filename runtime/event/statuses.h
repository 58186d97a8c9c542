/* The body that answers a batch with a status for each member, as weir writes it and as it reads a
 * receiver's: {"statuses":[{"index":0,"id":"a","source":"/s","status":202}],"replies":[...]} */
#pragma once

#include "base/buffer.h"
#include "json/scan.h"

/* Empty and zero fields are left out. */
typedef struct {
    slice id, source;
    int status;
    slice error;
    uint32_t retry_after; /* Seconds. */
} event_status;

/* Appends the body. `replies` is a JSON array of events, and is left out when it is empty or "[]". */
void statuses_write(buffer *out, const event_status *statuses, size_t count, slice replies);

/* A receiver's answer. It borrows the body. */
typedef struct {
    json_value entries;
    json_value replies; /* For event_decode_array; missing when there is no such array. */
} statuses_body;

/* ERROR_INVALID unless `text` is an object with a `statuses` array. */
bool statuses_open(slice text, unsigned max_depth, arena *a, statuses_body *out, error *err);

/* The caller gives each member of its batch its `id` and `source`; this fills in the rest. An entry
 * belongs to the member at its `index`, unless its `id` (with `source`, if it has one) names another.
 * A member's status is 0 when no entry is surely its own, or its entries disagree. Fails only for
 * want of memory. */
bool statuses_match(const statuses_body *body, event_status *members, size_t count, arena *a, error *err);
