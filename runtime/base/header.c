#include "base/header.h"

bool header_lines_have(slice lines, slice name) {
    while (lines.len) {
        slice line = slice_cut(&lines, '\n');
        if (line.len > name.len && line.ptr[name.len] == ':' && slice_starts_with_nocase(line, name))
            return true;
    }
    return false;
}

void header_lines_add_missing(buffer *lines, slice defaults) {
    size_t own_len = lines->len;
    while (defaults.len) {
        slice line = slice_cut(&defaults, '\n'), value = line;
        if (header_lines_have(slice_take(buffer_slice(lines), own_len), slice_cut(&value, ':'))) continue;
        buffer_add(lines, line);
        buffer_add_char(lines, '\n');
    }
}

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
