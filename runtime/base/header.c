#include "base/header.h"

bool header_list_keep(header_list *headers, arena *memory) {
    header *items = arena_array(memory, headers->count + 1, sizeof *items);
    if (!items) return false;
    for (size_t i = 0; i < headers->count; i++) {
        const header *given = &headers->items[i];
        items[i] = (header){arena_copy(memory, given->name), arena_copy(memory, given->value)};
        if (!items[i].name.ptr || !items[i].value.ptr) return false;
    }
    headers->items = items;
    return true;
}

bool header_name_valid(slice name) {
    for (size_t i = 0; i < name.len; i++) {
        char c = name.ptr[i];
        if (!(ascii_is_alphanumeric(c) || (c && strchr("!#$%&'*+-.^_`|~", c)))) return false;
    }
    return name.len > 0;
}

bool header_value_valid(slice value) {
    for (size_t i = 0; i < value.len; i++) {
        unsigned char c = (unsigned char)value.ptr[i];
        if ((c < 0x20 && c != '\t') || c == 0x7F) return false;
    }
    return true;
}
