#include "http/gunzip.h"

#define ZLIB_CONST
#include <zlib.h>

#include "base/units.h"

enum { GZIP_ONLY = 16, SMALLEST_STEP = 16 << 10, LARGEST_STEP = 1 << 30 };

static bool inflate_all(z_stream *z, slice packed, size_t max, buffer *out, error *err) {
    for (;;) {
        /* One byte past the limit tells a body that is too large from one that just fits. */
        size_t room = MIN(MIN(MAX(out->len, SMALLEST_STEP), LARGEST_STEP), max - out->len) + 1;
        z->next_out = (Bytef *)buffer_reserve(out, room);
        if (!z->next_out) return error_no_memory(err);
        z->avail_out = (uInt)room;
        z->next_in = (const Bytef *)packed.ptr;
        z->avail_in = (uInt)MIN(packed.len, LARGEST_STEP);

        int status = inflate(z, Z_NO_FLUSH);
        packed = slice_skip(packed, (size_t)((const char *)z->next_in - packed.ptr));
        out->len += room - z->avail_out;
        if (out->len > max) {
            out->len = max;
            return error_set(err, ERROR_TOO_LARGE, "the body is over the limit of %s once gunzipped",
                             units_size(max).text);
        }

        if (status == Z_STREAM_END && !packed.len) return true;
        /* Files that were joined with cat are valid gzip too. */
        if (status == Z_STREAM_END) status = inflateReset(z);
        if (status == Z_MEM_ERROR) return error_no_memory(err);
        if (status != Z_OK)
            return error_set(err, ERROR_INVALID, "the body is not valid gzip: %s",
                             z->msg ? z->msg : "it ends too soon");
    }
}

bool gunzip(slice packed, size_t max, buffer *out, error *err) {
    z_stream z = {0};
    if (inflateInit2(&z, MAX_WBITS + GZIP_ONLY) != Z_OK) return error_no_memory(err);
    bool ok = inflate_all(&z, packed, max, out, err);
    inflateEnd(&z);
    return ok;
}
