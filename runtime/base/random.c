#include "base/random.h"

#include <errno.h>
#include <sys/random.h>

#include "base/clock.h"

bool random_bytes(void *out, size_t len) {
    for (size_t filled = 0; filled < len;) {
        ssize_t got = getrandom((char *)out + filled, len - filled, 0);
        if (got < 0 && errno != EINTR) return false;
        if (got > 0) filled += (size_t)got;
    }
    return true;
}

uint64_t random_seed(void) {
    uint64_t seed;
    return random_bytes(&seed, sizeof seed) ? seed : clock_steady_ns();
}

/* SplitMix64. */
uint64_t random_next(uint64_t *state) {
    uint64_t x = *state += 0x9E3779B97F4A7C15U;
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9U;
    x = (x ^ x >> 27) * 0x94D049BB133111EBU;
    return x ^ x >> 31;
}

double random_fraction(uint64_t *state) {
    return (double)(random_next(state) >> 11) * 0x1p-53;
}
