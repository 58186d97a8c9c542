/* The three ways to make a transfer. Each starts one whose reference is known to lie in its store. */
#pragma once

#include "blob/reference.h"

/* What a running transfer's `internal` points to: the start of each way's own state. */
typedef struct blob_job {
    blob_transfer *transfer;
    void (*cancel)(struct blob_job *);
} blob_job;

/* They borrow `location` for the call only, and return NULL on failure. */
blob_job *blob_directory_start(blob_context *context, blob_transfer *transfer, const blob_location *location,
                               bool put, error *err);
blob_job *blob_remote_start(blob_context *context, blob_transfer *transfer, const blob_location *location,
                            bool put, error *err);
blob_job *blob_memory_start(blob_context *context, blob_transfer *transfer, const blob_location *location,
                            bool put, error *err);

/* Calls the transfer's `done`. `bytes` is the result of a get, or NULL. */
void blob_job_finish(blob_job *job, const slice *bytes, const error *err);

/* Fills in the error for a blob that is not there. Always false. */
bool blob_missing(error *err);
