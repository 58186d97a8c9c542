#include "blob/reference.h"

#include <inttypes.h>

#include "base/encoding.h"
#include "base/random.h"
#include "blob/s3.h"

enum { TIME_DIGITS = 12, RANDOM_BYTES = 16 };

bool blob_name_parse(slice text, int64_t *made_ms) {
    if (text.len != BLOB_NAME_LEN || text.ptr[TIME_DIGITS] != '-') return false;
    int64_t ms = 0;
    for (size_t i = 0; i < text.len; i++) {
        if (i == TIME_DIGITS) continue;
        int digit = hex_digit(text.ptr[i]);
        if (digit < 0 || text.ptr[i] != ascii_lower(text.ptr[i])) return false;
        if (i < TIME_DIGITS) ms = ms * 16 + digit;
    }
    if (made_ms) *made_ms = ms;
    return true;
}

static bool read_name(slice rest, blob_name *name, error *err) {
    buffer decoded = {0};
    percent_decode(&decoded, rest);
    bool ok = !decoded.failed || error_no_memory(err);
    if (ok && blob_name_parse(buffer_slice(&decoded), NULL)) memcpy(name->text, decoded.ptr, BLOB_NAME_LEN);
    buffer_free(&decoded);
    return ok;
}

bool blob_locate(const blob_store *store, slice reference, blob_location *out, error *err) {
    *out = (blob_location){0};
    if (!url_parse(reference, &out->url, err))
        return error_wrap(err, "the dataref is outside the store %.*s", SLICE_ARG(store->name));
    slice rest;
    bool ok =
        url_is_under(&store->url, &out->url, &rest)
            ? read_name(rest, &out->name, err)
            : error_set(err, ERROR_INVALID, "the dataref is outside the store %.*s", SLICE_ARG(store->name));
    if (!ok) url_free(&out->url);
    return ok;
}

bool blob_store_presigns(const blob_store *store) {
    return store->kind == BLOB_S3 && store->s3.presign;
}

/* `name` is letters, digits and a dash, so it needs no encoding. */
static void write_reference(const blob_store *store, slice name, int64_t now_ms, buffer *out) {
    buffer path = {0};
    buffer_add(&path, store->url.path);
    if (!slice_ends_with(store->url.path, SLICE("/"))) buffer_add_char(&path, '/');
    buffer_add(&path, name);
    buffer_add(out, store->url.origin);
    if (blob_store_presigns(store))
        s3_presign(store, buffer_slice(&path), now_ms, out);
    else
        buffer_add(out, buffer_slice(&path));
    out->failed |= path.failed;
    buffer_free(&path);
}

bool blob_new_reference(const blob_store *store, int64_t now_ms, buffer *out, error *err) {
    if (store->kind == BLOB_FOREIGN)
        return error_set(err, ERROR_INVALID, "the store %.*s can only be read: it has no dir and no s3",
                         SLICE_ARG(store->name));
    char secret[RANDOM_BYTES];
    if (!random_bytes(secret, sizeof secret))
        return error_set(err, ERROR_UNAVAILABLE, "the system has no randomness to name a blob with");

    buffer name = {0};
    buffer_printf(&name, "%0*" PRIx64 "-", TIME_DIGITS, (uint64_t)now_ms & UINT64_C(0xffffffffffff));
    hex_encode(&name, (slice){secret, sizeof secret});
    write_reference(store, buffer_slice(&name), now_ms, out);
    out->failed |= name.failed;
    buffer_free(&name);
    return !out->failed || error_no_memory(err);
}

static bool find_own_name(const blob_store *store, slice reference, blob_name *name) {
    blob_location location;
    error ignored;
    if (store->kind == BLOB_FOREIGN || !blob_locate(store, reference, &location, &ignored)) return false;
    url_free(&location.url);
    *name = location.name;
    return name->text[0] != '\0';
}

/* Names are unique without their store's, so a store can be renamed while its blobs wait. */
bool blob_tracking_name(const blob_store *store, slice reference, buffer *out) {
    blob_name name;
    if (!find_own_name(store, reference, &name)) return false;
    buffer_add_text(out, name.text);
    return true;
}

/* Only weir's own names are signed, or a sender could have any object in the bucket handed out. */
bool blob_sign_again(const blob_store *store, slice reference, int64_t now_ms, buffer *out) {
    blob_name name;
    if (!blob_store_presigns(store) || !find_own_name(store, reference, &name)) return false;
    write_reference(store, slice_of(name.text), now_ms, out);
    return true;
}

bool blob_reference_for_path(const blob_store *store, slice path, buffer *out) {
    if (store->kind != BLOB_DIRECTORY || !slice_starts_with(path, SLICE("/"))) return false;
    size_t start = out->len;
    buffer_add(out, store->url.origin);
    buffer_add(out, path);
    blob_location location;
    error ignored;
    if (!out->failed && blob_locate(store, slice_skip(buffer_slice(out), start), &location, &ignored)) {
        url_free(&location.url);
        return true;
    }
    out->len = start;
    return false;
}
