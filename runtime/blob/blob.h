/* Claim-check stores: a directory, an S3 bucket, or another party's URL.
 *
 * A store is only its settings, which never change, so declaring one has no effect on the world.
 * Transfers run on a context's loop and never block it. */
#pragma once

#include "base/log.h"
#include "base/thread.h"
#include "http/client.h"

typedef enum { BLOB_DIRECTORY, BLOB_S3, BLOB_FOREIGN } blob_kind;

/* Its owner keeps all that it points to alive, and NUL-terminated. */
typedef struct {
    slice name;
    blob_kind kind;
    http_url url; /* References lie under it. For S3, see blob_s3_base. */
    int64_t ttl_ms;
    tls_context *tls;

    slice dir;     /* Directory: if relative, under the data directory. */
    slice token;   /* Directory: unless empty, the bearer token that readers need. */
    slice headers; /* Foreign: header lines for each request. */
    struct {
        slice region, access_key, secret_key, session_token;
        bool presign;
    } s3;
} blob_store;

/* Appends the URL that a bucket's objects lie under, in path or virtual-host style. */
bool blob_s3_base(slice endpoint, slice bucket, bool virtual_host, buffer *out, error *err);

/* Stands in for every store, when there must be no disk and no network. For one thread. */
typedef struct blob_memory blob_memory;
blob_memory *blob_memory_create(error *err);
void blob_memory_free(blob_memory *memory);

typedef struct {
    loop *loop;
    http_client *client;
    task_thread *disk;    /* Free it before closing the loop. */
    const char *data_dir; /* NULL when there is none. */
    blob_memory *memory;  /* Unless NULL, used instead of the three above. */
} blob_context;

/* Appends a reference that cannot be guessed, to a blob that does not exist yet. */
bool blob_new_reference(const blob_store *store, int64_t now_ms, buffer *out, error *err);

/* If the reference is to a blob that weir keeps in this store, appends the name under which the queue
 * tracks it, and returns true. */
bool blob_tracking_name(const blob_store *store, slice reference, buffer *out);

/* Whether its references carry a signature, which grows old. */
bool blob_store_presigns(const blob_store *store);

/* If the reference is one that this store presigns, appends it signed afresh, and returns true. */
bool blob_sign_again(const blob_store *store, slice reference, int64_t now_ms, buffer *out);

/* The caller owns it. `done` runs exactly once, never inside the call that starts it, unless it is
 * cancelled first. The store and the inputs stay alive until either. */
typedef struct blob_transfer {
    const blob_store *store;
    slice reference;    /* One outside the store is refused, and no request is made. */
    slice content_type; /* Put. */
    slice bytes;        /* Put: the data. Get: the result, valid only inside `done`. */
    size_t max_bytes;   /* Get. */
    /* `err` is NULL on success, when a put is durable. ERROR_UNAVAILABLE is worth another try. */
    void (*done)(struct blob_transfer *, const error *err);

    void *internal;
} blob_transfer;

/* False, with no callback, when it fails at once. */
bool blob_put(blob_context *context, blob_transfer *transfer, error *err);
bool blob_get(blob_context *context, blob_transfer *transfer, error *err);
void blob_cancel(blob_transfer *transfer);

/* ---- Directory stores ---- */

/* If a request path lies under the path of the store's URL, appends the reference that it asks for,
 * and returns true. The caller checks `token`, and answers with the result of blob_get. */
bool blob_reference_for_path(const blob_store *store, slice path, buffer *out);

/* Blocks. Removes each blob whose `ttl` has passed both since it was made and since `last_named`,
 * which gets its tracking name, and also what an interrupted put left behind. */
bool blob_sweep(const blob_store *store, const char *data_dir, int64_t now_ms,
                bool (*last_named)(void *context, slice name, int64_t *when_ms, error *err), void *context,
                error *err);
