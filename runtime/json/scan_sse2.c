/* The vector scanner for every x86-64 processor. */
#include "json/notes.h"

#ifdef __x86_64__
#include <emmintrin.h>

#define VECTOR_INLINE static inline __attribute__((always_inline))

typedef uint64_t masks __attribute__((vector_size(16)));

VECTOR_INLINE uint16_t byte_tops(masks v) {
    return (uint16_t)_mm_movemask_epi8((__m128i)v);
}

VECTOR_INLINE unsigned lane_tops(masks v) {
    return (unsigned)_mm_movemask_pd((__m128d)v);
}

VECTOR_INLINE masks lanes_of_bits(unsigned bits) {
    return (masks){bits, bits >> 1} & 1;
}

VECTOR_INLINE masks lanes_before(masks v, masks earlier) {
    return (masks){earlier[1], v[0]};
}

VECTOR_INLINE bool any(masks v) {
    return byte_tops((masks)_mm_cmpeq_epi8((__m128i)v, _mm_setzero_si128())) != UINT16_MAX;
}

#include "json/scan_vector.h"

bool json_scan_sse2(slice text, unsigned max_depth, json_block *blocks) {
    return scan_vectors(text, max_depth, blocks);
}
#endif
