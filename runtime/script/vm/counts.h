/* The counters behind weir.count. The registry outlives the Lua states, so counts go on over a reload.
 * Safe on any thread. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

typedef struct count_registry count_registry;

typedef struct {
    slice name, value;
} count_label;

/* Labels often come from events, so they are bounded. Past COUNT_MAX_SERIES label sets for one name,
 * new ones are counted together under overflow="true". Longer values are cut. */
enum { COUNT_MAX_NAMES = 256, COUNT_MAX_SERIES = 1000, COUNT_MAX_LABELS = 16, COUNT_MAX_TEXT = 128 };

count_registry *count_registry_create(error *err);
void count_registry_free(count_registry *registry);

/* Sorts `labels`. Fails for a negative amount, and for too many names or labels. */
bool count_registry_add(count_registry *registry, slice name, count_label *labels, size_t label_count,
                        double amount, error *err);

/* Appends all counters as Prometheus text. "orders.big" is weir_script_orders_big_total. */
void count_registry_render(count_registry *registry, buffer *out);
