/* Memory from an arena that can be used again from its start, for work that repeats while the arena lives.
 * A region with only `arena` set is empty and ready, and needs no freeing. One thread at a time. */
#pragma once

#include "base/arena.h"

typedef struct region_block region_block;

typedef struct {
    arena *arena;
    region_block *first, *current;
    size_t used; /* Of `current`. */
    size_t held;
} region;

/* As arena_alloc. */
void *region_alloc(region *r, size_t size);

/* Ends every allocation, and keeps the memory. */
static inline void region_rewind(region *r) {
    r->current = NULL;
}
