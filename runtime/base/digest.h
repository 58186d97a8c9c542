/* Hashes and signatures, from OpenSSL. Safe on any thread. */
#pragma once

#include "base/slice.h"

typedef enum { DIGEST_SHA256, DIGEST_SHA1, DIGEST_SHA384, DIGEST_SHA512 } digest_algorithm;

typedef struct {
    char bytes[64];
    size_t len;
} digest;

static inline slice digest_slice(const digest *d) {
    return (slice){d->bytes, d->len};
}

/* "sha256", "sha1", "sha384" or "sha512", in any case. */
bool digest_algorithm_named(slice name, digest_algorithm *algorithm);

/* These work on `count` parts laid end to end, and fail only for want of memory. */
bool digest_sha256(const slice *parts, size_t count, digest *out);
bool digest_hmac(digest_algorithm algorithm, slice key, const slice *parts, size_t count, digest *out);

/* Takes the same time wherever the two differ. */
bool digest_equal(slice a, slice b);
