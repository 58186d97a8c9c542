/* The files that one version of a pipeline was loaded from. Each is read once and kept, so every worker
 * gets the same bytes, and a Lua state can be made again without the disk.
 *
 * One thread reads into it until it is sealed. From then on any thread may read from it or release it. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

typedef struct sources sources;

/* With `text`, that stands in for the file at `path`. */
sources *sources_create(const char *path, const slice *text, error *err);

/* The same pipeline, with its files yet to be read. */
sources *sources_again(const sources *old, error *err);

sources *sources_retain(sources *s);
void sources_release(sources *s);

const char *sources_path(const sources *s);

/* Appends a file. Once sealed, one that was not read before is ERROR_NOT_FOUND. */
bool sources_read(sources *s, const char *path, buffer *out, error *err);

void sources_seal(sources *s);

/* See engine_files_changed. For one thread at a time. */
bool sources_changed(sources *s);
