/* Arithmetic on masks that have a bit for each byte of text, several blocks at a time. Private to this
 * folder.
 *
 * The file that includes it defines, for one instruction set:
 *     VECTOR_INLINE   how to declare a function that may use those instructions
 *     masks           a vector of 64-bit lanes, one for each block of a stretch of text
 *     byte_tops       the top bit of each of a vector's bytes, as an unsigned type of just that width
 *     lane_tops       the top bit of each lane
 *     lanes_of_bits   the reverse: 1 in each lane whose bit is set
 *     lanes_before    each lane's neighbour on the left, which for the first is the last of `earlier`
 *     any             whether any bit is set
 *
 * What crosses from one stretch into the next is kept in a carry, which starts as zero. */
#pragma once

#include "json/notes.h"

enum { STRETCH_BLOCKS = sizeof(masks) / sizeof(uint64_t), STRETCH_SIZE = STRETCH_BLOCKS * JSON_BLOCK_SIZE };

/* A stretch turned on its side: `bit[n]` marks the bytes whose bit n is set. One operation on these tests a
 * whole stretch, which makes them eight times cheaper to classify than the bytes are. */
typedef struct {
    masks bit[8];
} planes;

VECTOR_INLINE void planes_read(planes *p, const char *stretch) {
#pragma GCC unroll 8
    for (size_t at = 0; at < STRETCH_SIZE; at += sizeof(masks)) {
        masks bytes;
        memcpy(&bytes, stretch + at, sizeof bytes);
#pragma GCC unroll 8
        for (int n = 7; n >= 0; n--, bytes += bytes) {
            __typeof__(byte_tops(bytes)) tops = byte_tops(bytes);
            memcpy((char *)&p->bit[n] + at / 8, &tops, sizeof tops);
        }
    }
}

/* Going by pairs of bits lets the compiler share most of the work between one byte value and another. */
VECTOR_INLINE masks pair_is(const masks *bit, int value) {
    return (value & 2 ? bit[1] : ~bit[1]) & (value & 1 ? bit[0] : ~bit[0]);
}

VECTOR_INLINE masks low_half_is(const planes *p, int value) {
    return pair_is(p->bit + 2, value >> 2) & pair_is(p->bit, value);
}

VECTOR_INLINE masks high_half_is(const planes *p, int value) {
    return pair_is(p->bit + 6, value >> 2) & pair_is(p->bit + 4, value);
}

VECTOR_INLINE masks byte_is(const planes *p, int value) {
    return high_half_is(p, value >> 4) & low_half_is(p, value);
}

/* The bytes that follow those of `bits`. */
VECTOR_INLINE masks after(masks bits, masks *carry) {
    masks moved = bits << 1 | lanes_before(bits, *carry) >> 63;
    *carry = bits;
    return moved;
}

/* The bytes after each of `starts`, up to and with the first that is not in `run`. They are where the carry
 * of one long addition goes. */
VECTOR_INLINE masks reach(masks starts, masks run, unsigned *carry) {
    run |= starts;
    masks sum = starts + run;
    unsigned overflows = lane_tops(starts | (run & ~sum)), passes_on = lane_tops(sum & ~(sum + 1));
    unsigned carries = (overflows << 1 | *carry) + passes_on;
    *carry = carries >> STRETCH_BLOCKS;
    return (sum + lanes_of_bits(carries ^ passes_on)) ^ run ^ starts;
}

/* After each of `starts`, the first byte that is not in `run`. */
VECTOR_INLINE masks past(masks starts, masks run, unsigned *carry) {
    return reach(starts, run, carry) & ~run;
}

/* Makes each bit the parity of itself and all before it. */
VECTOR_INLINE masks parity(masks bits, unsigned *carry) {
#pragma GCC unroll 6
    for (int shift = 1; shift < 64; shift *= 2)
        bits ^= bits << shift;
    unsigned odd_before = lane_tops(bits) << 1 | *carry;
    for (int shift = 1; shift <= STRETCH_BLOCKS; shift *= 2)
        odd_before ^= odd_before << shift;
    *carry = odd_before >> STRETCH_BLOCKS & 1;
    return bits ^ -lanes_of_bits(odd_before);
}
