#include "base/clock.h"

#include <time.h>

static int64_t read_ms(clockid_t id) {
    struct timespec now;
    clock_gettime(id, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

int64_t clock_now_ms(const virtual_clock *clock) {
    return clock ? clock->now_ms : read_ms(CLOCK_REALTIME);
}

int64_t clock_coarse_ms(void) {
    return read_ms(CLOCK_MONOTONIC_COARSE);
}

uint64_t clock_steady_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}
