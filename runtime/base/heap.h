/* A priority queue whose nodes live in its members, so it never allocates. A zeroed heap is empty.
 * The node with the smallest `key` is first; of equal keys, the one with the smallest `order`. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct heap_node {
    int64_t key;
    uint64_t order;
    struct heap_node *child, *sibling, *before; /* `before` is the parent of a first child. */
} heap_node;

typedef struct {
    heap_node *first;
} heap;

void heap_insert(heap *h, heap_node *node);
void heap_remove(heap *h, heap_node *node);

/* For a node that is zeroed, in this heap, or was removed from one. */
static inline bool heap_holds(const heap *h, const heap_node *node) {
    return node->before || h->first == node;
}
