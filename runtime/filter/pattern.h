/* Text with wildcards. A pattern never changes, so any thread may match it.
 *
 * Matching never goes back past a "*" or "%": each piece takes its first fit, which leaves the most for
 * the next. So the time is linear in the text, times the length of a piece that has "_" inside it. */
#pragma once

#include "base/slice.h"

typedef struct pattern pattern;

typedef enum {
    PATTERN_EXACT,
    PATTERN_PREFIX,
    PATTERN_SUFFIX,
    PATTERN_GLOB, /* "*" is any run of characters. */
    PATTERN_LIKE, /* "%" is any run and "_" any one, except after a backslash. */
} pattern_syntax;

/* NULL when memory runs out. */
pattern *pattern_create(pattern_syntax syntax, slice source);
void pattern_free(pattern *p);

bool pattern_fits(const pattern *p, slice text);

/* What every matching text starts with. `whole` says that nothing may follow it. */
slice pattern_prefix(const pattern *p, bool *whole);
