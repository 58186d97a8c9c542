/* Files that are compiled into the program by weir_embed_files, in cmake/EmbedFiles.cmake. */
#pragma once

#include "base/slice.h"

/* A table is sorted by path, and ends with a NULL one. */
typedef struct {
    const char *path;
    slice contents; /* A NUL follows. */
} embedded_file;

/* NULL if the table has no such file. */
static inline const embedded_file *embedded_find(const embedded_file *table, const char *path) {
    for (; table->path; table++) {
        if (strcmp(table->path, path) == 0) return table;
    }
    return NULL;
}
