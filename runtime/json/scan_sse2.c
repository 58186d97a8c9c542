/* The vector scanner for every x86-64 processor. */
#include "json/notes.h"

#ifdef __x86_64__
#include <emmintrin.h>

#define VECTOR_INLINE static inline __attribute__((always_inline))

typedef signed char lanes __attribute__((vector_size(16)));
typedef uint16_t lane_mask;

VECTOR_INLINE lanes lanes_greater(lanes a, lanes b) {
    return (lanes)_mm_cmpgt_epi8((__m128i)a, (__m128i)b);
}

VECTOR_INLINE uint64_t lane_bits(lanes v) {
    return (uint32_t)_mm_movemask_epi8((__m128i)v);
}

VECTOR_INLINE uint64_t prefix_xor(uint64_t bits) {
#pragma GCC unroll 6
    for (int distance = 1; distance < 64; distance *= 2)
        bits ^= bits << distance;
    return bits;
}

#include "json/scan_vector.h"

bool json_scan_sse2(slice text, unsigned max_depth, json_block *blocks) {
    return scan_vectors(text, max_depth, blocks);
}
#endif
