/* What a filter says about the types it can match: every such type fits one of its keys.
 * The route index is built from these. */
#pragma once

#include "filter/filter.h"
#include "filter/pattern.h"

typedef struct {
    slice text; /* Borrowed from the filter. */
    bool whole; /* Otherwise a prefix; the empty one allows every type. */
} type_key;

/* Zero it, check `failed` at the end, and free `items`. */
typedef struct {
    type_key *items;
    size_t count, capacity;
    bool failed;
} type_keys;

#define TYPE_KEY_ANY ((type_key){0})

void type_keys_add(type_keys *keys, type_key key);
void type_keys_add_pattern(type_keys *keys, const pattern *p);

/* Whether the keys from `start` on rule out some type. */
bool type_keys_selective(const type_keys *keys, size_t start);

/* The keys from `first` and those from `second` belong to two conditions that must both hold, so either
 * set will do. Keeps the one that allows less. */
void type_keys_keep_narrower(type_keys *keys, size_t first, size_t second);

/* Appends at least one key. */
void filter_add_type_keys(const filter *f, type_keys *keys);
