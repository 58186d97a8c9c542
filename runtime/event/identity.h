/* Ids for new events, and keys made from attributes. */
#pragma once

#include "event/event.h"

enum { UUID_SIZE = sizeof "00000000-0000-0000-0000-000000000000" };

/* Random bytes, fetched many at a time. A zeroed one is ready. One thread at a time. */
typedef struct {
    unsigned char bytes[1024];
    size_t left;
} uuid_source;

/* A version 4 UUID with a NUL after it. Fails when the system has no randomness to give. */
bool uuid_random(uuid_source *source, char out[UUID_SIZE], error *err);

/* What tells a child from its siblings: `key`, or when its `ptr` is NULL, `position` (from 1). A key
 * and a position never give the same id. */
typedef struct {
    slice key;
    uint64_t position;
} child_key;

/* A version 8 UUID, with a NUL after it, from the SHA-256 of the parent's source and id, the child's
 * type and the key. Receivers deduplicate by it, so it is the same in every version of weir. */
bool event_child_id(const event *parent, slice type, child_key key, char out[UUID_SIZE], error *err);

/* Makes `child`, which has its type, an event caused by `parent`. Of these, it gets each that it does
 * not have: the derived `id`; the parent's `source`, `traceparent`, `tracestate`, `partitionkey` and
 * `correlationid` (else the parent's id); and the parent's id as `causationid`. All are copied. */
bool event_inherit(event *child, const event *parent, child_key key, error *err);

/* A key is a list of texts in one string. Different lists give different keys, and a key is stored, so
 * its form is fixed: the parts with "," between them, and "\" before each "," or "\" of their own. */

/* Appends one part, after a separator unless it is the `first`. */
void event_key_add(buffer *key, slice part, bool first);

/* Appends the key of these attributes' string forms. If one is absent, returns false and leaves `key`
 * as it was. */
bool event_key(const event *ev, const slice *names, size_t count, buffer *key);

/* Appends the first part of `rest` to `part`, and takes it off. True if another part follows. */
bool event_key_cut(slice *rest, buffer *part);
