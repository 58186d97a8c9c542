/* Counters and histograms. Any thread may add to one or read it. Zeroed ones are ready. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

typedef _Atomic uint64_t counter;

static inline void counter_add(counter *c, uint64_t amount) {
    if (amount) atomic_fetch_add_explicit(c, amount, memory_order_relaxed);
}

/* Durations. Each bound is four times the last, from 4 µs to about 17 s; the last bucket has none. */
enum { HISTOGRAM_BUCKETS = 13 };

typedef struct {
    counter buckets[HISTOGRAM_BUCKETS];
    counter sum_ns;
} histogram;

static inline uint64_t histogram_bound_ns(size_t bucket) {
    return UINT64_C(4000) << (2 * bucket);
}

/* Notes `count` things that took `total_ns` together. */
static inline void histogram_add(histogram *h, uint64_t total_ns, uint64_t count) {
    size_t bucket = 0;
    while (bucket < HISTOGRAM_BUCKETS - 1 && total_ns > histogram_bound_ns(bucket) * count)
        bucket++;
    counter_add(&h->buckets[bucket], count);
    counter_add(&h->sum_ns, total_ns);
}
