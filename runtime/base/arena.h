/* Many small allocations that end together. A zeroed arena is empty and ready. One thread at a time. */
#pragma once

#include "base/buffer.h"
#include "base/macros.h"
#include "base/slice.h"

typedef struct arena_block arena_block;

typedef struct {
    char *next;
    size_t room;
    arena_block *blocks;
    size_t held; /* Bytes taken from the system. */
} arena;

enum { ARENA_ALIGNMENT = 8 };

void *arena_grow(arena *a, size_t size);

/* Uninitialised memory aligned for pointers and 64-bit numbers, or NULL. */
static inline void *arena_alloc(arena *a, size_t size) {
    if (UNLIKELY(size >= a->room)) return arena_grow(a, size);
    size = (size + ARENA_ALIGNMENT - 1) & ~(size_t)(ARENA_ALIGNMENT - 1);
    void *memory = a->next;
    a->next += size;
    a->room -= size;
    return memory;
}

/* A zeroed array, or NULL. */
void *arena_array(arena *a, size_t count, size_t item_size);

/* A copy with a NUL after it. Its `ptr` is NULL when memory ran out. */
slice arena_copy(arena *a, slice s);

/* A buffer that starts with room for `expected` bytes in the arena. */
buffer arena_buffer(arena *a, size_t expected);

/* Ends such a buffer, and gives its contents, which move into the arena only if they had outgrown it.
 * Their `ptr` is NULL when memory ran out. */
slice arena_keep(arena *a, buffer *b);

/* Ends every allocation, but keeps one block of modest size for the next round. */
void arena_reset(arena *a);

/* Leaves it zeroed. */
void arena_free(arena *a);
