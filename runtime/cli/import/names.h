/* Names for sinks, Lua variables and environment variables, made from any text. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "base/map.h"

/* Appends `text`, with `substitute` for all but letters, digits and the characters of `kept`. */
void names_add_plain(buffer *out, slice text, const char *kept, char substitute);

/* Adds the name to `taken`, first giving it the separator and a number if it is there already. The result
 * is in `a`; its `ptr` is NULL when memory ran out. */
slice names_claim(map *taken, arena *a, buffer *name, char separator);
