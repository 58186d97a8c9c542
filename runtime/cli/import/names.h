/* Names for sinks, Lua variables and environment variables, made from any text. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "base/map.h"

static inline bool names_is_alphanumeric(char c) {
    return ascii_is_digit(c) || (ascii_lower(c) >= 'a' && ascii_lower(c) <= 'z');
}

/* Whether `name` is one of the `words`, which have spaces between them. */
bool names_listed(slice name, const char *words);

/* Appends `text`, with `substitute` for all but letters, digits and the characters of `kept`. */
void names_add_plain(buffer *out, slice text, const char *kept, char substitute);

/* Adds the name to `taken`, first giving it the separator and a number if it is there already. The result
 * is in `a`; its `ptr` is NULL when memory ran out. */
slice names_claim(map *taken, arena *a, buffer *name, char separator);
