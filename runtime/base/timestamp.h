/* RFC 3339 timestamps, as milliseconds since 1970. */
#pragma once

#include "base/slice.h"

enum { TIMESTAMP_SIZE = sizeof "2026-03-01T10:00:00.000Z" };

/* Digits beyond the millisecond are dropped. `ms` may be NULL, to check the text alone. */
bool timestamp_parse(slice text, int64_t *ms);

/* Writes UTC with milliseconds and a NUL. Times outside the years 0 to 9999 are clamped. */
slice timestamp_format(int64_t ms, char out[TIMESTAMP_SIZE]);
