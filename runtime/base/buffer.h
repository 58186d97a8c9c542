/* A growing run of bytes. A zeroed buffer is empty and ready.
 *
 * When memory runs out, `failed` is set and stays set, so a writer appends freely and checks once
 * at the end. */
#pragma once

#include <stdarg.h>

#include "base/macros.h"
#include "base/slice.h"

typedef struct {
    char *ptr;
    size_t len, capacity;
    bool failed;
    bool borrowed; /* It is still in the storage given to buffer_on. */
} buffer;

/* A buffer that starts in the caller's storage, and allocates only if it outgrows that. Free it as usual. */
static inline buffer buffer_on(char *storage, size_t size) {
    return (buffer){.ptr = storage, .capacity = size, .borrowed = true};
}

char *buffer_grow(buffer *b, size_t more);

/* Room for `more` bytes at the end, or NULL. The caller fills it and adds to `len`. */
static inline char *buffer_reserve(buffer *b, size_t more) {
    return LIKELY(b->capacity - b->len > more) ? b->ptr + b->len : buffer_grow(b, more);
}

static ALWAYS_INLINE void buffer_add(buffer *b, slice s) {
    char *end = buffer_reserve(b, s.len);
    if (!end || !s.len) return;
    memcpy(end, s.ptr, s.len);
    b->len += s.len;
}

static ALWAYS_INLINE void buffer_add_char(buffer *b, char c) {
    char *end = buffer_reserve(b, 1);
    if (!end) return;
    *end = c;
    b->len++;
}

static inline void buffer_add_text(buffer *b, const char *text) {
    buffer_add(b, slice_of(text));
}

static inline slice buffer_slice(const buffer *b) {
    return (slice){b->ptr, b->len};
}

/* Empties it and forgets a failure, but keeps the memory. */
static inline void buffer_clear(buffer *b) {
    b->len = 0;
    b->failed = false;
}

/* The same, but memory beyond `largest_kept` bytes is given back. */
void buffer_recycle(buffer *b, size_t largest_kept);

/* In decimal. */
void buffer_add_u64(buffer *b, uint64_t value);

void buffer_printf(buffer *b, const char *format, ...) PRINTF_LIKE(2, 3);
void buffer_vprintf(buffer *b, const char *format, va_list args) PRINTF_LIKE(2, 0);

/* The contents with a NUL after them, valid until the next change; "" after a failure. */
const char *buffer_text(buffer *b);

/* Leaves it zeroed. */
void buffer_free(buffer *b);

/* Makes room for `needed` items in a malloc'ed array, doubling. `items` is the address of the
 * array's pointer. False, with the array unchanged, when memory runs out. */
bool array_reserve(void *items, size_t *capacity, size_t needed, size_t item_size);
