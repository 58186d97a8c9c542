/* The names of the blobs that weir makes, and how a reference is traced to its store. Pure. */
#pragma once

#include "blob/blob.h"

/* A name is when the blob was made (12 hex digits of milliseconds), a dash, and 128 random bits in hex.
 * The time is in the name so that copying a directory does not change when its blobs expire. */
enum { BLOB_NAME_LEN = 12 + 1 + 32 };

typedef struct {
    char text[BLOB_NAME_LEN + 1];
} blob_name;

/* Whether `text` has the form of a name, which leaves it no way out of a directory. `made_ms` may be NULL. */
bool blob_name_parse(slice text, int64_t *made_ms);

/* A reference that lies under its store's URL. */
typedef struct {
    http_url url;
    blob_name name; /* Empty unless it has the form of one that weir made. */
} blob_location;

/* ERROR_INVALID for a reference outside the store. On true, the caller frees `out->url`. */
bool blob_locate(const blob_store *store, slice reference, blob_location *out, error *err);
