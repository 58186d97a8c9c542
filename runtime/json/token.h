/* The checks of single tokens, which all scanners share. Private to this folder. */
#pragma once

#include "base/slice.h"

static inline const char *digits_end(const char *at, const char *end) {
    const char *start = at;
    while (at < end && ascii_is_digit(*at))
        at++;
    return at > start ? at : NULL;
}

static inline const char *number_end(const char *at, const char *end) {
    if (*at == '-') at++;
    const char *whole = at;
    at = digits_end(at, end);
    if (!at || (*whole == '0' && at - whole > 1)) return NULL;
    if (at < end && *at == '.') at = digits_end(at + 1, end);
    if (!at || at == end || ascii_lower(*at) != 'e') return at;
    if (++at < end && (*at == '+' || *at == '-')) at++;
    return digits_end(at, end);
}

static inline const char *word_end(const char *at, const char *end, slice word) {
    return (size_t)(end - at) >= word.len && memcmp(at, word.ptr, word.len) == 0 ? at + word.len : NULL;
}

/* The end of the number, `true`, `false` or `null` that starts at `at`, or NULL if none does. */
static inline const char *json_scalar_end(const char *at, const char *end) {
    if (*at == 't') return word_end(at, end, SLICE("true"));
    if (*at == 'f') return word_end(at, end, SLICE("false"));
    if (*at == 'n') return word_end(at, end, SLICE("null"));
    return number_end(at, end);
}

static inline bool is_hex(char c) {
    return ((unsigned char)(c - '0') < 10) | ((unsigned char)((c | 0x20) - 'a') < 6);
}

/* The length of the escape whose backslash is at `at`, or 0 if it is not valid. */
static inline size_t json_escape_length(const char *at, const char *end) {
    if (end - at < 2) return 0;
    char c = at[1];
    if (c == 'u')
        return end - at >= 6 && is_hex(at[2]) && is_hex(at[3]) && is_hex(at[4]) && is_hex(at[5]) ? 6 : 0;
    return c == '"' || c == '\\' || c == 'n' || c == '/' || c == 't' || c == 'r' || c == 'b' || c == 'f' ? 2
                                                                                                         : 0;
}
