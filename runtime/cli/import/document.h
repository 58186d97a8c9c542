/* YAML or JSON as a tree that remembers its lines. Aliases and merge keys are already resolved. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

enum { DOCUMENT_MOST_DEPTH = 100 };

typedef enum { DOCUMENT_NULL, DOCUMENT_TEXT, DOCUMENT_LIST, DOCUMENT_MAP } document_kind;

/* A zeroed node is null, and stands for whatever is absent. */
typedef struct document_node {
    document_kind kind;
    size_t line;
    slice key;  /* Within a map. */
    slice text; /* Numbers and booleans are text too. */
    const struct document_node *items;
    size_t count;
} document_node;

/* `out` becomes the list of the file's documents, all in `a`. The text may be UTF-8 or UTF-16. After a
 * failure, `out->line` is the place of the fault. */
bool document_parse(slice bytes, arena *a, document_node *out, error *err);

/* The member with that key, or a null node. Never NULL. */
const document_node *document_get(const document_node *parent, const char *key);

/* For the readers: moves a map's members into `a`, takes in what its "<<" names, and refuses a key that
 * is given twice. */
bool document_finish_map(arena *a, document_node *node, size_t *fault_line, error *err);
