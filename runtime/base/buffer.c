#include "base/buffer.h"

#include <stdio.h>
#include <stdlib.h>

char *buffer_grow(buffer *b, size_t more) {
    /* One spare byte, so that buffer_text never has to move the contents. */
    char *grown = b->borrowed ? NULL : b->ptr;
    size_t capacity = b->borrowed ? 0 : b->capacity;
    if (more >= SIZE_MAX / 2 - b->len || !array_reserve(&grown, &capacity, MAX(b->len + more + 1, 64), 1)) {
        b->failed = true;
        return NULL;
    }
    if (b->borrowed && b->len) memcpy(grown, b->ptr, b->len);
    *b = (buffer){grown, b->len, capacity, b->failed};
    return b->ptr + b->len;
}

void buffer_add_u64(buffer *b, uint64_t value) {
    char digits[20];
    size_t start = sizeof digits;
    do {
        digits[--start] = (char)('0' + value % 10);
        value /= 10;
    } while (value);
    buffer_add(b, (slice){digits + start, sizeof digits - start});
}

void buffer_printf(buffer *b, const char *format, ...) {
    va_list args;
    va_start(args, format);
    buffer_vprintf(b, format, args);
    va_end(args);
}

void buffer_vprintf(buffer *b, const char *format, va_list args) {
    va_list again;
    va_copy(again, args);
    int len = vsnprintf(NULL, 0, format, again);
    va_end(again);
    if (len < 0) {
        b->failed = true;
        return;
    }
    char *end = buffer_reserve(b, (size_t)len);
    if (!end) return;
    vsnprintf(end, (size_t)len + 1, format, args);
    b->len += (size_t)len;
}

const char *buffer_text(buffer *b) {
    char *end = buffer_reserve(b, 0);
    if (!end || b->failed) return "";
    *end = '\0';
    return b->ptr;
}

void buffer_free(buffer *b) {
    if (!b->borrowed) free(b->ptr);
    *b = (buffer){0};
}

void buffer_recycle(buffer *b, size_t largest_kept) {
    if (b->capacity > largest_kept) buffer_free(b);
    buffer_clear(b);
}

bool array_reserve(void *items, size_t *capacity, size_t needed, size_t item_size) {
    if (needed <= *capacity) return true;
    size_t count = MAX(needed, *capacity * 2);
    void *array;
    memcpy(&array, items, sizeof array);
    array = reallocarray(array, count, item_size);
    if (!array) return false;
    memcpy(items, &array, sizeof array);
    *capacity = count;
    return true;
}
