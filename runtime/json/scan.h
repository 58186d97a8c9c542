/* The one pass over JSON text: it checks the text strictly (RFC 8259, UTF-8) and notes where its
 * punctuation is, so that later reads jump instead of parsing. It does not recurse, and never reads
 * outside its input. Like all of this folder it keeps no state, and is safe on any thread. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

/* A greater depth limit counts as this one. `[]` has depth 1. */
enum { JSON_MAX_DEPTH = 4096 };

typedef struct json_notes json_notes;

/* A value within scanned text. It borrows the text and the notes. A zeroed one is "missing". */
typedef struct {
    slice text; /* As it is spelled, without white space around it. */
    const json_notes *notes;
    struct json_outline *outline; /* Optional; see json/value.h. */
} json_value;

/* The notes go into `a`, and take three eighths of the text's size whatever it holds. Bad text is
 * ERROR_INVALID: "invalid JSON at byte 7: expected a value". A leading byte order mark is skipped. */
bool json_scan(slice text, unsigned max_depth, arena *a, json_value *out, error *err);

/* The same with the notes in the caller's memory, which is aligned as an arena's is. */
size_t json_notes_size(size_t text_len);
bool json_scan_into(slice text, unsigned max_depth, void *memory, json_value *out, error *err);

/* The same check without notes, and without allocating. */
bool json_validate(slice text, unsigned max_depth, error *err);

/* Text without its byte order mark and the white space around it. */
slice json_trim(slice text);

/* Checks only the first value of `text`. Returns NULL and sets `end` to the offset after the value,
 * or returns the cause of a fault and sets `end` to its offset. */
const char *json_measure(slice text, unsigned max_depth, size_t *end);
