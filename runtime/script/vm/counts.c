#include "script/vm/counts.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/arena.h"
#include "base/list.h"
#include "base/map.h"
#include "base/utf8.h"
#include "json/number.h"

#define PREFIX "weir_script_"
#define SUFFIX "_total"

/* Names and labels are kept as they are rendered, so those that would look the same are the same. */
typedef struct {
    map_entry entry;
    list_link link;
} item;

typedef struct {
    map by_key;
    list in_order;
} item_set;

typedef struct {
    item item; /* By its labels, in braces. */
    double value;
} series;

typedef struct {
    item item; /* By its name. */
    item_set series;
} family;

struct count_registry {
    pthread_mutex_t lock;
    item_set families;
    arena memory;
    buffer key;
};

count_registry *count_registry_create(error *err) {
    count_registry *registry = calloc(1, sizeof *registry);
    if (!registry) {
        error_no_memory(err);
        return NULL;
    }
    pthread_mutex_init(&registry->lock, NULL);
    return registry;
}

void count_registry_free(count_registry *registry) {
    if (!registry) return;
    list_each (link, &registry->families.in_order)
        map_free(&CONTAINER_OF(link, family, item.link)->series.by_key);
    map_free(&registry->families.by_key);
    arena_free(&registry->memory);
    buffer_free(&registry->key);
    pthread_mutex_destroy(&registry->lock);
    free(registry);
}

static char name_char(char c) {
    return (char)(ascii_is_alphanumeric(c) ? c : '_');
}

static void add_name(buffer *out, slice name) {
    for (size_t i = 0; i < name.len; i++)
        buffer_add_char(out, name_char(name.ptr[i]));
}

static void add_label_value(buffer *out, slice value) {
    for (value = utf8_cut(value, COUNT_MAX_TEXT); value.len;) {
        uint32_t c = 0;
        size_t len = utf8_decode(value, &c);
        if (c == '"' || c == '\\') buffer_add_char(out, '\\');
        if (c == '\n')
            buffer_add(out, SLICE("\\n"));
        else
            buffer_add(out, !len || c < ' ' || c == 127 ? SLICE("\xEF\xBF\xBD") : slice_take(value, len));
        value = slice_skip(value, MAX(len, 1));
    }
}

static int compare_labels(const void *left, const void *right) {
    slice a = ((const count_label *)left)->name, b = ((const count_label *)right)->name;
    for (size_t i = 0; i < MIN(a.len, b.len); i++) {
        int difference = name_char(a.ptr[i]) - name_char(b.ptr[i]);
        if (difference) return difference;
    }
    return (a.len > b.len) - (a.len < b.len);
}

static bool check_labels(count_label *labels, size_t count, error *err) {
    if (count > COUNT_MAX_LABELS)
        return error_set(err, ERROR_INVALID, "more than %d labels", COUNT_MAX_LABELS);
    if (count > 1) qsort(labels, count, sizeof *labels, compare_labels);
    for (size_t i = 0; i < count; i++) {
        slice name = labels[i].name;
        if (!name.len || name.len > COUNT_MAX_TEXT || ascii_is_digit(name.ptr[0]) ||
            name_char(name.ptr[0]) == '_')
            return error_set(err, ERROR_INVALID,
                             "a label's name starts with a letter and has at most %d bytes", COUNT_MAX_TEXT);
        if (i && compare_labels(&labels[i - 1], &labels[i]) == 0)
            return error_set(err, ERROR_INVALID, "the labels %.*s and %.*s would have the same name",
                             SLICE_ARG(labels[i - 1].name), SLICE_ARG(name));
    }
    return true;
}

/* To Prometheus, an empty label is one that is not there. */
static void add_labels(buffer *out, const count_label *labels, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (!labels[i].value.len) continue;
        buffer_add_char(out, out->len ? ',' : '{');
        add_name(out, labels[i].name);
        buffer_add(out, SLICE("=\""));
        add_label_value(out, labels[i].value);
        buffer_add_char(out, '"');
    }
    if (out->len) buffer_add_char(out, '}');
}

/* The item for the registry's current key. NULL if the set is full or memory ran out. */
static void *find_or_add(count_registry *registry, item_set *set, size_t most, size_t size) {
    if (registry->key.failed) return NULL;
    map_entry *found = map_find(&set->by_key, buffer_slice(&registry->key));
    if (found) return CONTAINER_OF(found, item, entry);
    item *added = set->in_order.count < most ? arena_array(&registry->memory, 1, size) : NULL;
    if (!added) return NULL;
    added->entry.key = arena_copy(&registry->memory, buffer_slice(&registry->key));
    if (!added->entry.key.ptr || !map_add(&set->by_key, &added->entry)) return NULL;
    list_append(&set->in_order, &added->link);
    return added;
}

static series *find_series(count_registry *registry, slice name, const count_label *labels,
                           size_t label_count) {
    buffer *key = &registry->key;
    buffer_clear(key);
    add_name(key, name);
    if (slice_ends_with(buffer_slice(key), SLICE(SUFFIX))) key->len -= strlen(SUFFIX);
    family *f = find_or_add(registry, &registry->families, COUNT_MAX_NAMES, sizeof *f);
    if (!f) return NULL;

    buffer_clear(key);
    add_labels(key, labels, label_count);
    series *s = find_or_add(registry, &f->series, COUNT_MAX_SERIES, sizeof *s);
    if (s) return s;
    buffer_clear(key);
    buffer_add(key, SLICE("{overflow=\"true\"}"));
    return find_or_add(registry, &f->series, SIZE_MAX, sizeof *s);
}

bool count_registry_add(count_registry *registry, slice name, count_label *labels, size_t label_count,
                        double amount, error *err) {
    if (!(amount >= 0) || isinf(amount))
        return error_set(err, ERROR_INVALID, "the amount must be a number, 0 or more");
    if (!name.len || name.len > COUNT_MAX_TEXT)
        return error_set(err, ERROR_INVALID, "a name has 1 to %d bytes", COUNT_MAX_TEXT);
    if (!check_labels(labels, label_count, err)) return false;
    pthread_mutex_lock(&registry->lock);
    series *s = find_series(registry, name, labels, label_count);
    if (s) s->value += amount;
    bool is_full = registry->families.in_order.count == COUNT_MAX_NAMES;
    pthread_mutex_unlock(&registry->lock);
    if (s) return true;
    if (!is_full) return error_no_memory(err);
    return error_set(err, ERROR_TOO_LARGE, "there are %d names already; put what varies into a label",
                     COUNT_MAX_NAMES);
}

static void render_family(const family *f, buffer *out) {
    slice name = f->item.entry.key;
    buffer_printf(out, "# HELP " PREFIX "%.*s" SUFFIX " Counted by the pipeline.\n", SLICE_ARG(name));
    buffer_printf(out, "# TYPE " PREFIX "%.*s" SUFFIX " counter\n", SLICE_ARG(name));
    list_each (link, &f->series.in_order) {
        const series *s = CONTAINER_OF(link, series, item.link);
        buffer_printf(out, PREFIX "%.*s" SUFFIX "%.*s ", SLICE_ARG(name), SLICE_ARG(s->item.entry.key));
        if (!json_write_number(out, s->value)) buffer_add(out, SLICE("+Inf"));
        buffer_add_char(out, '\n');
    }
}

void count_registry_render(count_registry *registry, buffer *out) {
    pthread_mutex_lock(&registry->lock);
    list_each (link, &registry->families.in_order)
        render_family(CONTAINER_OF(link, family, item.link), out);
    pthread_mutex_unlock(&registry->lock);
}
