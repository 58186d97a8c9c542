/* Edits of scanned text. An edit is described, not made, so that the result is copied only once, to
 * where it is needed. Bytes outside the splice stay as they are. */
#pragma once

#include "json/path.h"

/* Put `insert` in the place of `cut`, a part of the text. Both are empty when nothing changes. */
typedef struct {
    slice cut, insert;
} json_splice;

/* These append the bytes to insert to `room`, which `out` then borrows. */

/* Sets the value at a path to `json`, which is valid. Missing or null parents become objects (arrays
 * for position 1), and the position after an array's last appends. It is ERROR_INVALID to step into a
 * value of another type, or further past the end. */
bool json_splice_set(json_value root, json_path path, slice json, buffer *room, json_splice *out, error *err);

/* Removes an element, or every member with that key. What is missing already is no error. */
bool json_splice_remove(json_value root, json_path path, buffer *room, json_splice *out, error *err);

/* The edited text is these three parts, end to end. `text` is what was scanned, or a part of it that
 * holds the cut. */
void json_splice_parts(slice text, json_splice splice, slice parts[3]);
