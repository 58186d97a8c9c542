#include "blob/transfer.h"

#include "base/units.h"

static void name_store(const blob_transfer *transfer, error *err) {
    error_prefix(err, "store %.*s", SLICE_ARG(transfer->store->name));
}

bool blob_missing(error *err) {
    return error_set(err, ERROR_NOT_FOUND, "there is no such blob; it may have expired");
}

static blob_job *start_job(blob_context *context, blob_transfer *transfer, const blob_location *location,
                           bool put, error *err) {
    blob_kind kind = transfer->store->kind;
    if (put && (kind == BLOB_FOREIGN || !location->name.text[0])) {
        error_format(err, ERROR_INVALID, "%s",
                     kind == BLOB_FOREIGN ? "it can only be read"
                                          : "weir writes only blobs that it has named");
        return NULL;
    }
    if (context->memory) return blob_memory_start(context, transfer, location, put, err);
    if (kind == BLOB_DIRECTORY) return blob_directory_start(context, transfer, location, put, err);
    return blob_remote_start(context, transfer, location, put, err);
}

static bool start(blob_context *context, blob_transfer *transfer, bool put, error *err) {
    blob_location location;
    transfer->internal = NULL;
    if (!blob_locate(transfer->store, transfer->reference, &location, err)) return false;
    transfer->internal = start_job(context, transfer, &location, put, err);
    url_free(&location.url);
    if (!transfer->internal) name_store(transfer, err);
    return transfer->internal != NULL;
}

bool blob_put(blob_context *context, blob_transfer *transfer, error *err) {
    return start(context, transfer, true, err);
}

bool blob_get(blob_context *context, blob_transfer *transfer, error *err) {
    return start(context, transfer, false, err);
}

void blob_cancel(blob_transfer *transfer) {
    blob_job *job = transfer->internal;
    transfer->internal = NULL;
    if (job) job->cancel(job);
}

void blob_job_finish(blob_job *job, const slice *bytes, const error *err) {
    blob_transfer *transfer = job->transfer;
    transfer->internal = NULL;
    error failure = {0};
    if (err) failure = *err;
    if (bytes && (err ? err->kind == ERROR_TOO_LARGE : bytes->len > transfer->max_bytes))
        error_format(&failure, ERROR_TOO_LARGE, "the blob is larger than %s",
                     units_size(transfer->max_bytes).text);
    if (failure.kind) name_store(transfer, &failure);
    if (bytes) transfer->bytes = failure.kind ? (slice){0} : *bytes;
    transfer->done(transfer, failure.kind ? &failure : NULL);
}
