/* The disk back end: the ledger on SQLite, with a storage thread as its writer. docs/storage.md
 * describes what it stores. */
#pragma once

#include "queue/queue.h"

/* What tests change. Zeroed fields have their defaults. */
typedef struct {
    const char *vfs;       /* The SQLite VFS through which all files are reached. */
    int64_t log_bytes;     /* The write-ahead log is checkpointed at this size. */
    int64_t ballast_bytes; /* Held in reserve for a full disk. */
} disk_options;

queue *disk_queue_open(const queue_options *options, const disk_options *disk, error *err);

/* Whether the directory holds a queue, for a caller that must not make one. */
bool disk_queue_exists(const char *data_dir);
