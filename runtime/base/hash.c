#include "base/hash.h"

#include <endian.h>

static uint64_t rotate(uint64_t x, int bits) {
    return x << bits | x >> (64 - bits);
}

static inline void mix(uint64_t v[4]) {
    v[0] += v[1];
    v[2] += v[3];
    v[1] = rotate(v[1], 13) ^ v[0];
    v[3] = rotate(v[3], 16) ^ v[2];
    v[0] = rotate(v[0], 32) + v[3];
    v[2] += v[1];
    v[1] = rotate(v[1], 17) ^ v[2];
    v[3] = rotate(v[3], 21) ^ v[0];
    v[2] = rotate(v[2], 32);
}

static inline void absorb(uint64_t v[4], uint64_t word) {
    v[3] ^= word;
    mix(v);
    v[0] ^= word;
}

uint64_t hash_bytes(uint64_t key, slice s) {
    uint64_t v[4] = {key ^ 0x736f6d6570736575U, key ^ 0x646f72616e646f6dU, key ^ 0x6c7967656e657261U,
                     key ^ 0x7465646279746573U};
    uint64_t last = (uint64_t)s.len << 56;
    for (uint64_t word; s.len >= sizeof word; s = slice_skip(s, sizeof word)) {
        memcpy(&word, s.ptr, sizeof word);
        absorb(v, le64toh(word));
    }
    for (size_t i = 0; i < s.len; i++)
        last |= (uint64_t)(unsigned char)s.ptr[i] << (8 * i);
    absorb(v, last);
    v[2] ^= 0xFF;
    for (int i = 0; i < 3; i++)
        mix(v);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}
