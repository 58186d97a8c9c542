/* From Knative's manifests to a pipeline. No I/O. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

typedef struct {
    const char *name; /* For messages. */
    slice bytes;
} import_file;

/* Appends the pipeline to `lua`, and to `notes` a printable line for each thing that was not carried over
 * or had to be assumed. An error is "shop.yaml:12: cause". */
bool import_translate(const import_file *files, size_t count, buffer *lua, buffer *notes, error *err);
