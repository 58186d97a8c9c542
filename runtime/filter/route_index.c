/* The routes' type keys form a radix tree. A search walks down it along the event's type, so it meets
 * exactly the keys that the type fits, and each of those has its routes in order. */
#include "filter/route_index.h"

#include <stdlib.h>

#include "base/arena.h"
#include "filter/type_keys.h"

/* A longer key is cut to a prefix, which bounds the tree's depth. The filter checks the rest. */
enum { LONGEST_KEY = 200 };

typedef struct {
    const uint32_t *routes;
    size_t count;
} route_list;

typedef struct node {
    slice label; /* The bytes that lead here from the parent. */
    route_list by_prefix, by_whole;
    size_t child_count;
    char *child_initials;
    struct node *children;
} node;

struct route_index {
    arena memory;
    filter **filters;
    size_t count;
    node root;
};

typedef struct {
    type_key key;
    uint32_t route;
} entry;

/* By text; then prefixes before whole types; then by route. */
static int compare_entries(const void *left, const void *right) {
    const entry *a = left, *b = right;
    int order = slice_compare(a->key.text, b->key.text);
    if (order) return order;
    if (a->key.whole != b->key.whole) return a->key.whole ? 1 : -1;
    return (a->route > b->route) - (a->route < b->route);
}

/* What is left of the sorted entries that belong under one node. */
typedef struct {
    const entry *first, *end;
} entry_range;

/* Moves the leading entries whose key ends at `depth` into `out`. */
static bool take_routes(arena *memory, entry_range *range, size_t depth, bool whole, route_list *out) {
    const entry *start = range->first;
    while (range->first < range->end && range->first->key.text.len == depth &&
           range->first->key.whole == whole)
        range->first++;
    out->count = (size_t)(range->first - start);
    if (!out->count) return true;
    uint32_t *routes = arena_array(memory, out->count, sizeof *routes);
    if (!routes) return false;
    for (size_t i = 0; i < out->count; i++)
        routes[i] = start[i].route;
    out->routes = routes;
    return true;
}

/* Splits off the leading entries that have the same byte at `depth`. */
static entry_range take_branch(entry_range *range, size_t depth) {
    const entry *start = range->first;
    while (range->first < range->end && range->first->key.text.ptr[depth] == start->key.text.ptr[depth])
        range->first++;
    return (entry_range){start, range->first};
}

static bool build_node(arena *memory, node *n, entry_range range, size_t depth) {
    slice first = range.first->key.text, last = range.end[-1].key.text;
    size_t shared = depth;
    while (shared < first.len && shared < last.len && first.ptr[shared] == last.ptr[shared])
        shared++;
    n->label = arena_copy(memory, slice_skip(slice_take(first, shared), depth));
    if (!n->label.ptr || !take_routes(memory, &range, shared, false, &n->by_prefix) ||
        !take_routes(memory, &range, shared, true, &n->by_whole))
        return false;

    for (entry_range rest = range; rest.first < rest.end; take_branch(&rest, shared))
        n->child_count++;
    if (!n->child_count) return true;
    n->child_initials = arena_alloc(memory, n->child_count);
    n->children = arena_array(memory, n->child_count, sizeof(node));
    if (!n->child_initials || !n->children) return false;
    for (size_t i = 0; i < n->child_count; i++) {
        n->child_initials[i] = range.first->key.text.ptr[shared];
        if (!build_node(memory, &n->children[i], take_branch(&range, shared), shared)) return false;
    }
    return true;
}

static bool build_tree(route_index *index) {
    type_keys keys = {0};
    entry *entries = NULL;
    size_t count = 0, capacity = 0;
    bool ok = true;
    for (uint32_t route = 0; ok && route < index->count; route++) {
        keys.count = 0;
        if (index->filters[route]) {
            filter_add_type_keys(index->filters[route], &keys);
        } else {
            type_keys_add(&keys, TYPE_KEY_ANY);
        }
        ok = !keys.failed && array_reserve(&entries, &capacity, count + keys.count, sizeof *entries);
        for (size_t i = 0; ok && i < keys.count; i++) {
            type_key key = keys.items[i];
            if (key.text.len > LONGEST_KEY) key = (type_key){slice_take(key.text, LONGEST_KEY)};
            entries[count++] = (entry){key, route};
        }
    }
    if (ok && count) {
        qsort(entries, count, sizeof *entries, compare_entries);
        ok = build_node(&index->memory, &index->root, (entry_range){entries, entries + count}, 0);
    }
    free(entries);
    free(keys.items);
    return ok;
}

static bool hold_filters(route_index *index, filter *const *filters, size_t count) {
    if (!count) return true;
    if (count < UINT32_MAX) index->filters = arena_array(&index->memory, count, sizeof(filter *));
    if (!index->filters) return false;
    for (; index->count < count; index->count++)
        index->filters[index->count] = filter_retain(filters[index->count]);
    return true;
}

route_index *route_index_create(filter *const *filters, size_t count, error *err) {
    route_index *index = calloc(1, sizeof *index);
    if (index && hold_filters(index, filters, count) && build_tree(index)) return index;
    route_index_free(index);
    (void)error_no_memory(err);
    return NULL;
}

void route_index_free(route_index *index) {
    if (!index) return;
    for (size_t i = 0; i < index->count; i++)
        filter_release(index->filters[i]);
    arena_free(&index->memory);
    free(index);
}

/* The list's first route at or after `from`, if that comes before `best`; else `best`. */
static size_t earlier_route(route_list list, size_t from, size_t best) {
    size_t low = 0, high = list.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (list.routes[middle] < from) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low < list.count ? MIN(best, list.routes[low]) : best;
}

static const node *find_child(const node *n, char initial) {
    for (size_t i = 0; i < n->child_count; i++) {
        if (n->child_initials[i] == initial) return &n->children[i];
    }
    return NULL;
}

size_t route_index_next(const route_index *index, slice type, size_t from) {
    size_t best = ROUTE_NONE;
    if (from >= index->count) return best;
    for (const node *n = &index->root; n && slice_starts_with(type, n->label);) {
        type = slice_skip(type, n->label.len);
        best = earlier_route(n->by_prefix, from, best);
        if (!type.len) return earlier_route(n->by_whole, from, best);
        if (best == from) break;
        n = find_child(n, type.ptr[0]);
    }
    return best;
}

size_t route_index_match(const route_index *index, const event *ev, slice request_path, size_t from) {
    for (; (from = route_index_next(index, ev->type, from)) != ROUTE_NONE; from++) {
        if (!index->filters[from] || filter_match(index->filters[from], ev, request_path)) break;
    }
    return from;
}
