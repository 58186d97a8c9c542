#include "filter/type_keys.h"

void type_keys_add(type_keys *keys, type_key key) {
    if (array_reserve(&keys->items, &keys->capacity, keys->count + 1, sizeof key)) {
        keys->items[keys->count++] = key;
    } else {
        keys->failed = true;
    }
}

void type_keys_add_pattern(type_keys *keys, const pattern *p) {
    type_key key;
    key.text = pattern_prefix(p, &key.whole);
    type_keys_add(keys, key);
}

/* A set is as narrow as its shortest prefix; whole types are narrower than any prefix. */
static size_t narrowness(const type_keys *keys, size_t start, size_t end) {
    size_t shortest = SIZE_MAX;
    for (size_t i = start; i < end; i++) {
        if (!keys->items[i].whole) shortest = MIN(shortest, keys->items[i].text.len);
    }
    return shortest;
}

bool type_keys_selective(const type_keys *keys, size_t start) {
    return start < keys->count && narrowness(keys, start, keys->count) > 0;
}

void type_keys_keep_narrower(type_keys *keys, size_t first, size_t second) {
    if (first == second || keys->failed) return;
    if (narrowness(keys, first, second) >= narrowness(keys, second, keys->count)) {
        keys->count = second;
        return;
    }
    memmove(keys->items + first, keys->items + second, (keys->count - second) * sizeof(type_key));
    keys->count -= second - first;
}
