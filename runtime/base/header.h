/* A header, as HTTP carries it and as events read it. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"

typedef struct {
    slice name; /* Lower case, in every list that weir has parsed. */
    slice value;
} header;

typedef struct {
    const header *items;
    size_t count;
} header_list;

/* The first header with that lower-case name, or NULL. */
static inline const header *header_find(header_list headers, slice name) {
    for (size_t i = 0; i < headers.count; i++) {
        if (slice_equal(headers.items[i].name, name)) return &headers.items[i];
    }
    return NULL;
}

/* Its value, or an empty slice. */
static inline slice header_value(header_list headers, slice name) {
    const header *found = header_find(headers, name);
    return found ? found->value : (slice){0};
}

/* Outgoing headers travel as lines, "name: value\r\n". The caller has checked both parts. */
static inline void header_write(buffer *lines, slice name, slice value) {
    buffer_add(lines, name);
    buffer_add(lines, SLICE(": "));
    buffer_add(lines, value);
    buffer_add(lines, SLICE("\r\n"));
}

/* Whether such lines have that name, in any case. */
bool header_lines_have(slice lines, slice name);

/* Appends those of the lines `defaults` whose names `lines` does not have yet. */
void header_lines_add_missing(buffer *lines, slice defaults);

/* Makes the list, and its texts, live in `memory`. False, with no change, when memory runs out. */
bool header_list_keep(header_list *headers, arena *memory);

/* An HTTP token. */
bool header_name_valid(slice name);

/* No control character but tab, so it can neither end its line nor start another. */
bool header_value_valid(slice value);
