/* JSON strings. A `quoted` argument is a valid JSON string with its quotes.
 *
 * An escape for half a surrogate pair ("\ud800") is valid JSON but no character. It passes through
 * while it is left alone, and reads as U+FFFD, so what is read is always valid UTF-8. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "json/scan.h"

/* What is between the quotes, which is the value itself when it has no escapes. */
static inline slice json_string_inside(slice quoted) {
    return (slice){quoted.ptr + 1, quoted.len - 2};
}

static inline bool json_string_has_escapes(slice quoted) {
    return memchr(quoted.ptr, '\\', quoted.len) != NULL;
}

/* Writes the value to `out`, which has room for `quoted.len` bytes, and returns its length. */
size_t json_unescape(slice quoted, char *out);

/* The value: borrowed if it has no escapes, else in `a`. Its `ptr` is NULL when memory ran out. */
slice json_string_unescaped(slice quoted, arena *a);
static inline slice json_string_value(slice quoted, arena *a) {
    return json_string_has_escapes(quoted) ? json_string_unescaped(quoted, a) : json_string_inside(quoted);
}

/* The same for a member of an object. Empty if that is no string, or memory ran out. */
slice json_member_string(json_value object, slice key, arena *a);

bool json_string_equals(slice quoted, slice value);

/* Appends `text` with quotes, escaping only what must be. If it is not UTF-8, returns false and
 * leaves `out` as it was. */
bool json_write_string(buffer *out, slice text);

/* The same for text that is known to be UTF-8. */
void json_write_utf8(buffer *out, slice text);

/* Appends valid JSON text without the white space between its tokens, and so on one line. */
void json_write_compact(buffer *out, slice json);
