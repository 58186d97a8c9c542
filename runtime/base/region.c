#include "base/region.h"

enum { SMALLEST_BLOCK = 4096 };

struct region_block {
    region_block *next;
    size_t size;
    char bytes[];
};

/* Each new block adds a quarter or more, so they are few, and little of the last stays unused. */
static region_block *new_block(region *r, size_t size) {
    size = MAX(size, MAX(r->held / 4, (size_t)SMALLEST_BLOCK));
    region_block *block = arena_alloc(r->arena, sizeof *block + size);
    if (!block) return NULL;
    *block = (region_block){.size = size};
    r->held += size;
    return block;
}

void *region_alloc(region *r, size_t size) {
    if (size > SIZE_MAX / 2) return NULL;
    size = (size + ARENA_ALIGNMENT - 1) & ~(size_t)(ARENA_ALIGNMENT - 1);
    while (!r->current || r->current->size - r->used < size) {
        region_block **next = r->current ? &r->current->next : &r->first;
        if (!*next) *next = new_block(r, size);
        if (!*next) return NULL;
        r->current = *next;
        r->used = 0;
    }
    r->used += size;
    return r->current->bytes + r->used - size;
}
