/* Durations and sizes as people write them. Letter case and spaces do not matter. */
#pragma once

#include "base/error.h"
#include "base/slice.h"

/* Seconds ("1.5"), units ("250ms", "5s", "10m", "2h", "7d", "1h30m") or ISO 8601 ("PT0.2S"). */
bool units_parse_duration(slice text, int64_t *ms, error *err);

/* Bytes ("512") or powers of 1024 ("64KB", "16MB", "1GB", "1TB"; "KiB" and so on mean the same). */
bool units_parse_size(slice text, uint64_t *bytes, error *err);

typedef struct {
    char text[32];
} units_text;

/* For messages, in the largest unit that fits, to one decimal: "250ms", "1.5h", "16MB". */
units_text units_duration(int64_t ms);
units_text units_size(uint64_t bytes);
