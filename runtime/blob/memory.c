/* Blobs in memory, by their URL without its query, so that a reference signed afresh finds its blob. */
#include <stdlib.h>

#include "base/map.h"
#include "blob/transfer.h"

struct blob_memory {
    map blobs;
};

typedef struct {
    map_entry entry;
    slice bytes;
    char text[]; /* The key, then the bytes. */
} memory_blob;

typedef struct {
    blob_job job;
    task task;
    const memory_blob *found;
    bool put;
} memory_job;

blob_memory *blob_memory_create(error *err) {
    blob_memory *memory = calloc(1, sizeof *memory);
    if (!memory) error_no_memory(err);
    return memory;
}

void blob_memory_free(blob_memory *memory) {
    if (!memory) return;
    for (map_entry *entry = map_next(&memory->blobs, NULL), *next; entry; entry = next) {
        next = map_next(&memory->blobs, entry);
        free(CONTAINER_OF(entry, memory_blob, entry));
    }
    map_free(&memory->blobs);
    free(memory);
}

static bool keep(blob_memory *memory, slice key, slice bytes) {
    memory_blob *blob = malloc(sizeof *blob + key.len + bytes.len);
    if (!blob) return false;
    *blob = (memory_blob){.entry.key = {blob->text, key.len}, .bytes = {blob->text + key.len, bytes.len}};
    memcpy(blob->text, key.ptr, key.len);
    if (bytes.len) memcpy(blob->text + key.len, bytes.ptr, bytes.len);
    if (map_add(&memory->blobs, &blob->entry)) return true;
    free(blob);
    return false;
}

static void finish(task *t) {
    memory_job *pending = CONTAINER_OF(t, memory_job, task);
    error err;
    slice bytes = pending->found ? pending->found->bytes : (slice){0};
    bool ok = pending->put || pending->found || blob_missing(&err);
    blob_job_finish(&pending->job, pending->put ? NULL : &bytes, ok ? NULL : &err);
    free(pending);
}

static void cancel(blob_job *job) {
    memory_job *pending = CONTAINER_OF(job, memory_job, job);
    loop_cancel(&pending->task);
    free(pending);
}

blob_job *blob_memory_start(blob_context *context, blob_transfer *transfer, const blob_location *location,
                            bool put, error *err) {
    /* A name is used for one blob only, so a second put is a repeat of the first. */
    map_entry *entry = map_find(&context->memory->blobs, location->url.plain);
    bool ok = !put || entry || keep(context->memory, location->url.plain, transfer->bytes);
    memory_job *pending = ok ? malloc(sizeof *pending) : NULL;
    if (!pending) {
        error_no_memory(err);
        return NULL;
    }
    *pending = (memory_job){
        .job = {transfer, cancel},
        .task.run = finish,
        .found = entry ? CONTAINER_OF(entry, memory_blob, entry) : NULL,
        .put = put,
    };
    loop_defer(context->loop, &pending->task);
    return &pending->job;
}
