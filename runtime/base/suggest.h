/* "Did you mean": the known name that is nearest to a word, if any is near enough. */
#pragma once

#include "base/slice.h"

/* Zero it and set `word`; consider each name; read `best`, which may stay NULL. */
typedef struct {
    slice word;
    const char *best;
    size_t score; /* Lower is nearer. */
} suggestion;

void suggestion_consider(suggestion *s, const char *name);
