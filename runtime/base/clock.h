/* The time of day, which tests replace, and a steady clock for measuring. Safe on any thread. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

/* A clock that stands still until it is moved. */
typedef struct {
    _Atomic int64_t now_ms;
} virtual_clock;

/* Milliseconds since 1970 on `clock`, or on the system's when that is NULL. */
int64_t clock_now_ms(const virtual_clock *clock);

/* Real time from an arbitrary start. It never goes back. */
uint64_t clock_steady_ns(void);

/* The same clock, cheaper to read, and up to a few milliseconds behind. */
int64_t clock_coarse_ms(void);
