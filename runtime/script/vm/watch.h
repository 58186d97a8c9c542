/* What one Lua state shows the watchdog. Private to this folder.
 *
 * The state's thread only counts its turns. Every few milliseconds the watchdog reads that thread's CPU
 * clock, and charges what has passed to the turn that it finds running. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

#include "base/list.h"
#include "script/vm/watchdog.h"

typedef struct watch {
    /* Called on the watchdog's thread, at each look, while a turn is overdue. `ignored` says that the
     * turn has gone on running since the first of these calls. */
    void (*alarm)(struct watch *, bool ignored);

    /* Written by the state's thread. */
    _Atomic uint64_t turn; /* Odd while a call runs. */
    _Atomic int64_t allowance_us, limit_us;
    pthread_t thread;
    bool has_thread;
    watchdog *dog;

    /* Written by the watchdog. */
    _Atomic uint64_t charged_turn;
    _Atomic int64_t charged_us;
    _Atomic bool unwatched; /* The watchdog sleeps, or is about to. */

    /* Under the watchdog's lock. */
    list_link link;
    clockid_t clock;
    bool has_clock;
    int64_t seen_us;
    uint64_t seen_turn;
    int64_t overdue_at_us; /* What the turn had been charged at its first alarm, or -1. */
} watch;

/* `dog` may be NULL. No alarm comes after watch_stop. */
void watch_start(watch *w, watchdog *dog);
void watch_stop(watch *w);

/* Wakes the watchdog, and tells it that the calling thread now runs this state. */
void watch_attract(watch *w);

static inline void watch_next_turn(watch *w) {
    uint64_t turn = atomic_load_explicit(&w->turn, memory_order_relaxed);
    atomic_store_explicit(&w->turn, turn + 1, memory_order_release);
}

static inline void watch_enter(watch *w, int64_t used_us) {
    int64_t limit_us = atomic_load_explicit(&w->limit_us, memory_order_relaxed);
    atomic_store_explicit(&w->allowance_us, limit_us - used_us, memory_order_relaxed);
    watch_next_turn(w);
    bool moved = !w->has_thread || !pthread_equal(w->thread, pthread_self());
    if (UNLIKELY(moved || atomic_load_explicit(&w->unwatched, memory_order_relaxed))) watch_attract(w);
}

/* What the running turn has been charged so far. */
static inline int64_t watch_used_us(const watch *w) {
    uint64_t turn = atomic_load_explicit(&w->turn, memory_order_relaxed);
    if (LIKELY(atomic_load_explicit(&w->charged_turn, memory_order_acquire) != turn)) return 0;
    return atomic_load_explicit(&w->charged_us, memory_order_relaxed);
}

static inline bool watch_overdue(const watch *w) {
    return watch_used_us(w) > atomic_load_explicit(&w->allowance_us, memory_order_relaxed);
}

/* Ends the turn, and returns what it was charged. */
static inline int64_t watch_leave(watch *w) {
    int64_t used_us = watch_used_us(w);
    watch_next_turn(w);
    return used_us;
}
