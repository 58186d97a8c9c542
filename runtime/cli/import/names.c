#include "cli/import/names.h"

typedef struct {
    map_entry entry;
    unsigned last_number; /* That a later claim on this name got. */
} claim;

void names_add_plain(buffer *out, slice text, const char *kept, char substitute) {
    for (size_t i = 0; i < text.len; i++) {
        char c = text.ptr[i];
        buffer_add_char(out, (char)(ascii_is_alphanumeric(c) || (c && strchr(kept, c)) ? c : substitute));
    }
}

slice names_claim(map *taken, arena *a, buffer *name, char separator) {
    map_entry *first = map_find(taken, buffer_slice(name));
    for (size_t len = name->len; first && !name->failed && map_find(taken, buffer_slice(name));) {
        name->len = len;
        buffer_printf(name, "%c%u", separator, ++CONTAINER_OF(first, claim, entry)->last_number);
    }
    claim *made = arena_alloc(a, sizeof *made);
    if (!made || name->failed) return (slice){0};
    *made = (claim){{arena_copy(a, buffer_slice(name))}, 1};
    return made->entry.key.ptr && map_add(taken, &made->entry) ? made->entry.key : (slice){0};
}
