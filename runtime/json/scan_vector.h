/* The vector scanner, written once for every width. It turns each 64 bytes into masks with a bit per
 * byte, and checks the grammar by arithmetic on whole masks. Only brackets, escapes, words and numbers
 * with exponents are visited one at a time.
 *
 * The file that includes it defines:
 *     VECTOR_INLINE   how to declare a function that may use its instructions
 *     lanes           a vector of signed bytes
 *     lane_mask       an unsigned type with a bit for each lane
 *     lane_bits       the top bit of each lane
 *     lanes_greater   `>` as one instruction, which compilers do not manage by themselves
 *     prefix_xor      makes each bit the parity of itself and all below it */
#pragma once

#include "json/notes.h"
#include "json/token.h"

/* The UTF-8 check looks this far behind a block. */
enum { LOOK_BEHIND = 3 };

/* Blocks are classified this many at a time, in a loop of their own whose constants stay in registers. */
enum { BLOCKS_AT_ONCE = 32 };

typedef uint64_t mask;

typedef struct {
    mask quote, space, comma, colon, open, close, digit, zero, point, minus;
    mask rare; /* Backslashes, control characters and all beyond ASCII. */
} byte_classes;

/* The text, and what one block hands on to the next. */
typedef struct {
    const char *start, *end;
    const char *checked; /* Scalars before this have been checked one at a time. */
    unsigned depth, max_depth;
    bool *is_object; /* By depth. */
    mask faults;
    mask in_string; /* All ones or all zeros. */
    mask escaped, beyond_ascii;
    mask after_open, after_comma, after_colon, in_key, after_key;
    mask scalar, digit, point, minus, leading_zero, in_fraction;
} vector_scanner;

VECTOR_INLINE lanes load(const char *at) {
    lanes v;
    memcpy(&v, at, sizeof v);
    return v;
}

VECTOR_INLINE lanes above(lanes v, signed char limit) {
    return lanes_greater(v, (lanes){0} + limit);
}

VECTOR_INLINE lanes below(lanes v, signed char limit) {
    return lanes_greater((lanes){0} + limit, v);
}

/* The bytes that follow those of `bits`. */
VECTOR_INLINE mask after(mask bits, mask *carry) {
    mask moved = bits << 1 | *carry;
    *carry = bits >> 63;
    return moved;
}

/* From each of `starts`, the first byte that is not in `run`. An addition's carry does the walking. */
VECTOR_INLINE mask past(mask starts, mask run, mask *carry) {
    mask sum;
    *carry = __builtin_add_overflow(starts | *carry, run, &sum);
    return sum & ~run;
}

/* The first bytes of the tokens that follow those ending at `ends`. */
VECTOR_INLINE mask next_token(mask ends, mask space, mask *carry) {
    mask next = past(ends << 1, space, carry);
    *carry |= ends >> 63;
    return next;
}

/* Fills in the part of a mask that starts at bit `first`. */
VECTOR_INLINE void store_bits(mask *m, size_t first, lanes v) {
    lane_mask bits = (lane_mask)lane_bits(v);
    memcpy((char *)m + first / 8, &bits, sizeof bits);
}

VECTOR_INLINE void classify(const char *bytes, size_t count, byte_classes *c) {
    for (; count; count--, c++, bytes += JSON_BLOCK_SIZE) {
#pragma GCC unroll 4
        for (size_t i = 0; i < JSON_BLOCK_SIZE; i += sizeof(lanes)) {
            lanes v = load(bytes + i), folded = v | ' ';
            store_bits(&c->quote, i, v == '"');
            store_bits(&c->space, i, v == ' ');
            store_bits(&c->comma, i, v == ',');
            store_bits(&c->colon, i, v == ':');
            store_bits(&c->open, i, folded == '{');
            store_bits(&c->close, i, folded == '}');
            store_bits(&c->digit, i, above(v, '0' - 1) & ~above(v, '9'));
            store_bits(&c->zero, i, v == '0');
            store_bits(&c->point, i, v == '.');
            store_bits(&c->minus, i, v == '-');
            store_bits(&c->rare, i, below(v, ' ') | (v == '\\'));
        }
    }
}

/* The block at `at`; or at either end of the text, a copy in `room` with spaces around it. */
VECTOR_INLINE const char *readable(const vector_scanner *s, const char *at,
                                   char room[LOOK_BEHIND + JSON_BLOCK_SIZE]) {
    size_t behind = at > s->start ? LOOK_BEHIND : 0, len = MIN((size_t)(s->end - at), JSON_BLOCK_SIZE);
    if (LIKELY(behind && len == JSON_BLOCK_SIZE)) return at;
    memset(room, ' ', LOOK_BEHIND + JSON_BLOCK_SIZE);
    memcpy(room + LOOK_BEHIND - behind, at - behind, behind + len);
    return room + LOOK_BEHIND;
}

#define BYTE(value) ((signed char)((value)-256))

/* Bytes from 0x80 up are negative, and keep their order. Only top bits count in the result. */
VECTOR_INLINE mask utf8_faults(const char *bytes) {
    lanes faults = {0};
#pragma GCC unroll 4
    for (size_t i = 0; i < JSON_BLOCK_SIZE; i += sizeof(lanes)) {
        lanes v = load(bytes + i), one_back = load(bytes + i - 1);
        lanes two_back = load(bytes + i - 2), three_back = load(bytes + i - 3);
        lanes must_continue = (one_back & above(one_back, BYTE(0xBF))) |
                              (two_back & above(two_back, BYTE(0xDF))) |
                              (three_back & above(three_back, BYTE(0xEF)));
        lanes from_a0 = above(v, BYTE(0x9F)), from_90 = above(v, BYTE(0x8F));
        faults |= must_continue ^ below(v, BYTE(0xC0));
        faults |= ((v & BYTE(0xFE)) == BYTE(0xC0)) | ((one_back == BYTE(0xE0)) & ~from_a0) |
                  ((one_back == BYTE(0xF0)) & ~from_90);                             /* Overlong. */
        faults |= (one_back == BYTE(0xED)) & from_a0;                                /* Surrogates. */
        faults |= (v & above(v, BYTE(0xF4))) | ((one_back == BYTE(0xF4)) & from_90); /* Past U+10FFFF. */
    }
    return lane_bits(faults);
}

/* Takes escaped quotes out of `c` and adds the other white space. Returns the control characters. */
VECTOR_INLINE mask check_rare(vector_scanner *s, const char *at, byte_classes *c) {
    char room[LOOK_BEHIND + JSON_BLOCK_SIZE];
    const char *bytes = readable(s, at, room);
    mask backslash = 0, beyond_ascii = 0;
#pragma GCC unroll 4
    for (size_t i = 0; i < JSON_BLOCK_SIZE; i += sizeof(lanes)) {
        lanes v = load(bytes + i);
        backslash |= lane_bits(v == '\\') << i;
        beyond_ascii |= lane_bits(v) << i;
        c->space |= lane_bits((v == '\n') | (v == '\r') | (v == '\t')) << i;
    }
    if (beyond_ascii | s->beyond_ascii) s->faults |= utf8_faults(bytes);
    s->beyond_ascii = beyond_ascii >> 63;

    mask escapes = 0;
    for (mask rest = backslash & ~s->escaped; rest;) {
        int i = __builtin_ctzll(rest);
        s->faults |= !json_escape_length(at + i, s->end);
        escapes |= (mask)1 << i;
        rest &= ~((mask)3 << i);
    }
    c->quote &= ~after(escapes, &s->escaped);
    return c->rare & ~(backslash | beyond_ascii);
}

/* Matches the brackets, and notes the depths. Returns the bytes that are directly in an object; for a
 * bracket, that is where it stands before it takes effect. */
VECTOR_INLINE mask check_brackets(vector_scanner *s, const char *at, mask brackets, json_block *note) {
    unsigned depth = s->depth, lowest = depth;
    bool was_object = s->is_object[depth];
    mask in_object = -(mask)was_object;
    for (; brackets; brackets &= brackets - 1) {
        int i = __builtin_ctzll(brackets);
        bool opens = json_bracket_opens(at[i]), is_brace = at[i] & 0x20;
        s->faults |= (mask)(!opens & (is_brace != was_object));
        s->is_object[depth + 1] = is_brace;
        depth += 2U * opens - 1;
        lowest = MIN(lowest, depth);
        if (UNLIKELY(depth - 1 >= s->max_depth) && (depth || at + i + 1 != s->end)) {
            s->faults = 1;
            break;
        }
        in_object ^= -(mask)(was_object != s->is_object[depth]) & (~(mask)1 << i);
        was_object = s->is_object[depth];
    }
    note->depth = s->depth;
    note->lowest = lowest;
    s->depth = depth;
    return in_object;
}

static inline bool ends_scalar(char c) {
    return c == ',' || (c | 0x20) == '}' || json_is_space(c) || c == ':' || (c | 0x20) == '{' || c == '"';
}

/* Checks, in full, each scalar that holds one of `suspects`. */
VECTOR_INLINE void check_suspects(vector_scanner *s, const char *at, mask suspects, mask scalar,
                                  mask starts) {
    for (; suspects; suspects &= scalar + (suspects & -suspects)) {
        mask starts_so_far = starts & (suspects ^ (suspects - 1));
        const char *start = at;
        if (LIKELY(starts_so_far)) {
            start += 63 - __builtin_clzll(starts_so_far);
        } else {
            if (s->checked > at) continue;
            while (!ends_scalar(start[-1]))
                start--;
        }
        const char *end = json_scalar_end(start, s->end);
        if (!end || end == s->end || !ends_scalar(*end)) {
            s->faults = 1;
            return;
        }
        s->checked = end;
    }
}

/* Numbers like -12.5 pass by their masks alone. Returns the first bytes of all scalars. */
VECTOR_INLINE mask check_scalars(vector_scanner *s, const char *at, const byte_classes *c, mask scalar) {
    mask digit = c->digit & scalar, point = c->point & scalar, minus = c->minus & scalar;
    mask starts = scalar & ~after(scalar, &s->scalar);
    mask after_point = after(point, &s->point), after_minus = after(minus, &s->minus);
    s->faults |= (after_point | after_minus) & ~digit;
    s->faults |= point & (~after(digit, &s->digit) | past(after_point, digit, &s->in_fraction));

    mask after_leading_zero = after(c->zero & (starts | after_minus), &s->leading_zero);
    mask suspects = (scalar & ~(digit | point | minus)) | (minus & ~starts) | (after_leading_zero & digit);
    check_suspects(s, at, suspects, scalar, starts);
    return starts;
}

VECTOR_INLINE void check_block(vector_scanner *s, const char *at, byte_classes *c, json_block *note) {
    mask control = c->rare | s->escaped | s->beyond_ascii ? check_rare(s, at, c) : 0;

    /* A string runs from its first quote up to, but without, its last. */
    mask in_string = prefix_xor(c->quote) ^ s->in_string;
    s->in_string = -(in_string >> 63);
    s->faults |= control & in_string;
    mask strings = c->quote & in_string, outside = ~(in_string | c->quote);
    mask open = c->open & outside, close = c->close & outside;
    mask comma = c->comma & outside, colon = c->colon & outside, space = c->space & outside;
    mask marks = open | close | comma | colon;
    note->marks = marks;
    note->brackets = open | close;

    /* Values and keys start exactly where one is due, and a colon follows exactly each key. That leaves
     * commas and closing brackets as all that can follow a value. */
    mask due = (next_token(open, space, &s->after_open) & ~close) | next_token(comma, space, &s->after_comma);
    mask starts = strings | open | check_scalars(s, at, c, outside & ~(marks | space));
    s->faults |= starts ^ (due | next_token(colon, space, &s->after_colon));

    mask keys = due & check_brackets(s, at, open | close, note);
    s->faults |= keys & ~strings;
    s->faults |= colon ^ next_token(past(keys, in_string, &s->in_key), space, &s->after_key);
}

VECTOR_INLINE bool scan_vectors(slice text, unsigned max_depth, json_block *blocks) {
    if (!text.len || (text.ptr[0] | 0x20) != '{') return false;
    bool is_object[JSON_MAX_DEPTH + 2];
    is_object[0] = false;
    vector_scanner s = {.start = text.ptr,
                        .end = text.ptr + text.len,
                        .checked = text.ptr,
                        .max_depth = max_depth,
                        .is_object = is_object,
                        .after_comma = 1};
    byte_classes classes[BLOCKS_AT_ONCE];
    char room[LOOK_BEHIND + JSON_BLOCK_SIZE];
    json_block unwanted;

    for (size_t offset = 0; offset < text.len && !s.faults;) {
        size_t len = MIN(text.len - offset, BLOCKS_AT_ONCE * JSON_BLOCK_SIZE);
        size_t count = len / JSON_BLOCK_SIZE;
        classify(text.ptr + offset, count, classes);
        if (len % JSON_BLOCK_SIZE) {
            classify(readable(&s, text.ptr + offset + count * JSON_BLOCK_SIZE, room), 1, &classes[count]);
            count++;
        }
        for (size_t i = 0; i < count && !s.faults; i++, offset += JSON_BLOCK_SIZE)
            check_block(&s, text.ptr + offset, &classes[i], blocks ? blocks++ : &unwanted);
    }
    return !s.faults && !s.depth;
}
