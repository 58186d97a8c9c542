/* Files of events, as people save them: one event, an array, JSON Lines, or any run of these, however
 * it is laid out; in UTF-8 or UTF-16, with or without a byte order mark. It only finds the JSON
 * values. Whether each is an event is for event/decode.h to say. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

typedef struct {
    slice json;  /* Valid JSON, in UTF-8. */
    size_t line; /* Where it starts, from 1. */
} event_file_entry;

typedef struct {
    event_file_entry *entries;
    size_t count;
    bool has_array; /* The file holds an array, which may be empty, and not only bare events. */
} event_file;

/* The result borrows `bytes` and allocates from `a`. A fault is ERROR_INVALID, as in
 * "line 3: invalid JSON: expected a value"; `out` then has the entries before it. */
bool event_file_parse(slice bytes, arena *a, event_file *out, error *err);
