/* The vector scanner for processors with AVX2. */
#include "json/notes.h"

#ifdef __x86_64__
#include <immintrin.h>

#define WITH_AVX2 __attribute__((target("avx2,bmi,bmi2")))
#define VECTOR_INLINE static inline __attribute__((always_inline)) WITH_AVX2

typedef uint64_t masks __attribute__((vector_size(32)));

VECTOR_INLINE uint32_t byte_tops(masks v) {
    return (uint32_t)_mm256_movemask_epi8((__m256i)v);
}

VECTOR_INLINE unsigned lane_tops(masks v) {
    return (unsigned)_mm256_movemask_pd((__m256d)v);
}

VECTOR_INLINE masks lanes_of_bits(unsigned bits) {
    return (masks)_mm256_set1_epi32((int)bits) >> (masks){0, 1, 2, 3} & 1;
}

VECTOR_INLINE masks lanes_before(masks v, masks earlier) {
    return (masks)_mm256_alignr_epi8((__m256i)v, _mm256_permute2x128_si256((__m256i)v, (__m256i)earlier, 3),
                                     8);
}

VECTOR_INLINE bool any(masks v) {
    return !_mm256_testz_si256((__m256i)v, (__m256i)v);
}

#include "json/scan_vector.h"

WITH_AVX2 bool json_scan_avx2(slice text, unsigned max_depth, json_block *blocks) {
    return scan_vectors(text, max_depth, blocks);
}

bool json_has_avx2(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
}
#endif
