/* The vector scanner for processors with AVX2. */
#include "json/notes.h"

#ifdef __x86_64__
#include <immintrin.h>

#define WITH_AVX2 __attribute__((target("avx2,bmi,bmi2,pclmul")))
#define VECTOR_INLINE static inline __attribute__((always_inline)) WITH_AVX2

typedef signed char lanes __attribute__((vector_size(32)));
typedef uint32_t lane_mask;

VECTOR_INLINE lanes lanes_greater(lanes a, lanes b) {
    return (lanes)_mm256_cmpgt_epi8((__m256i)a, (__m256i)b);
}

VECTOR_INLINE uint64_t lane_bits(lanes v) {
    return (uint32_t)_mm256_movemask_epi8((__m256i)v);
}

/* Multiplying by all ones, without carries, adds each bit to all above it. */
VECTOR_INLINE uint64_t prefix_xor(uint64_t bits) {
    __m128i product = _mm_clmulepi64_si128(_mm_cvtsi64_si128((long long)bits), _mm_set1_epi8(-1), 0);
    return (uint64_t)_mm_cvtsi128_si64(product);
}

#include "json/scan_vector.h"

WITH_AVX2 bool json_scan_avx2(slice text, unsigned max_depth, json_block *blocks) {
    return scan_vectors(text, max_depth, blocks);
}

bool json_has_avx2(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
           __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("pclmul");
}
#endif
