#include "event/header_value.h"

#include "base/encoding.h"
#include "base/utf8.h"

static slice from_latin1(slice bytes, arena *a) {
    char *text = arena_alloc(a, 2 * bytes.len + 2);
    size_t len = 0;
    for (size_t i = 0; text && i < bytes.len; i++)
        len += utf8_encode((unsigned char)bytes.ptr[i], text + len);
    return (slice){text, len};
}

/* A value that is not one whole quoted string stays as it is. */
static slice unquote(slice value, arena *a) {
    if (value.len < 2 || value.ptr[0] != '"') return value;
    char *text = arena_alloc(a, value.len);
    if (!text) return (slice){0};
    size_t len = 0, i = 1;
    for (; i < value.len && value.ptr[i] != '"'; i++) {
        if (value.ptr[i] == '\\' && i + 1 < value.len) i++;
        text[len++] = value.ptr[i];
    }
    return i == value.len - 1 ? (slice){text, len} : value;
}

bool header_value_decode(slice value, header_values style, arena *a, slice *text, error *err) {
    *text = !value.len                                  ? SLICE("")
            : utf8_is_plain(value) || utf8_valid(value) ? value
                                                        : from_latin1(value, a);
    if (style == HEADER_VALUES_PERCENT) *text = unquote(*text, a);
    if (!text->ptr) return error_no_memory(err);
    if (style == HEADER_VALUES_RAW || !memchr(text->ptr, '%', text->len)) return true;

    buffer decoded = arena_buffer(a, text->len);
    percent_decode(&decoded, *text);
    *text = arena_keep(a, &decoded);
    if (!text->ptr) return error_no_memory(err);
    return utf8_valid(*text) || error_set(err, ERROR_INVALID, "its percent-encoding is not valid UTF-8");
}

/* How many bytes at the start of `text` must be encoded together; 0 for one that may stay. */
static size_t encoded_length(slice text, header_values style) {
    unsigned char c = (unsigned char)text.ptr[0];
    if (style == HEADER_VALUES_PERCENT) return c <= ' ' || c >= 0x7F || c == '"' || c == '%';
    if (c == 0xC2 && text.len > 1 && (unsigned char)text.ptr[1] < 0xA0) return 2; /* U+0080 to U+009F. */
    return c < ' ' || c == 0x7F;
}

void header_value_encode(buffer *out, slice text, header_values style) {
    if (style == HEADER_VALUES_RAW && utf8_is_plain(text)) {
        buffer_add(out, text);
        return;
    }
    size_t written = 0;
    for (size_t i = 0; i < text.len; i++) {
        if (LIKELY(text.ptr[i] > '%' && text.ptr[i] < 0x7F)) continue;
        size_t len = encoded_length(slice_skip(text, i), style);
        if (!len) continue;
        buffer_add(out, (slice){text.ptr + written, i - written});
        percent_encode(out, (slice){text.ptr + i, len}, "");
        written = i + len;
        i = written - 1;
    }
    buffer_add(out, slice_skip(text, written));
}
