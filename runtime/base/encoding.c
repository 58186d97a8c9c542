#include "base/encoding.h"

void base64_encode(buffer *out, slice bytes) {
    static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    size_t size = (bytes.len + 2) / 3 * 4;
    char *at = buffer_reserve(out, size);
    if (!at) return;
    const unsigned char *in = (const unsigned char *)bytes.ptr;
    for (size_t i = 0; i < bytes.len; i += 3) {
        size_t left = bytes.len - i;
        uint32_t group =
            (uint32_t)in[i] << 16 | (left > 1 ? (uint32_t)in[i + 1] << 8 : 0) | (left > 2 ? in[i + 2] : 0U);
        *at++ = alphabet[group >> 18];
        *at++ = alphabet[group >> 12 & 63];
        *at++ = (char)(left > 1 ? alphabet[group >> 6 & 63] : '=');
        *at++ = (char)(left > 2 ? alphabet[group & 63] : '=');
    }
    out->len += size;
}

static int base64_digit(char c) {
    if (c >= 'A' && c <= 'Z') return c - 'A';
    if (c >= 'a' && c <= 'z') return c - 'a' + 26;
    if (ascii_is_digit(c)) return c - '0' + 52;
    if (c == '+' || c == '-') return 62;
    return c == '/' || c == '_' ? 63 : -1;
}

bool base64_decode(buffer *out, slice text) {
    char *at = buffer_reserve(out, text.len / 4 * 3 + 2);
    if (!at) return false;
    size_t len = 0;
    uint32_t pending = 0;
    int bits = 0, padding = 0;
    for (size_t i = 0; i < text.len; i++) {
        char c = text.ptr[i];
        int digit = base64_digit(c);
        if (digit < 0 || padding) {
            if (c == ' ' || c == '\t' || c == '\r' || c == '\n') continue;
            if (c != '=' || ++padding > bits / 2) return false;
            continue;
        }
        pending = pending << 6 | (uint32_t)digit;
        bits += 6;
        if (bits < 8) continue;
        bits -= 8;
        at[len++] = (char)(pending >> bits);
    }
    if (bits == 6) return false;
    out->len += len;
    return true;
}

void hex_encode(buffer *out, slice bytes) {
    static const char digits[] = "0123456789abcdef";
    for (size_t i = 0; i < bytes.len; i++) {
        unsigned char byte = (unsigned char)bytes.ptr[i];
        buffer_add(out, (slice){(char[]){digits[byte >> 4], digits[byte & 15]}, 2});
    }
}

int hex_digit(char c) {
    c = ascii_lower(c);
    return ascii_is_digit(c) ? c - '0' : c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

int hex_pair(slice text) {
    if (text.len < 2) return -1;
    int high = hex_digit(text.ptr[0]), low = hex_digit(text.ptr[1]);
    return high < 0 || low < 0 ? -1 : high << 4 | low;
}

bool hex_decode(buffer *out, slice text) {
    size_t start = out->len;
    for (; text.len; text = slice_skip(text, 2)) {
        int byte = hex_pair(text);
        if (byte < 0) {
            out->len = start;
            return false;
        }
        buffer_add_char(out, (char)byte);
    }
    return true;
}

void percent_encode(buffer *out, slice bytes, const char *kept) {
    static const char digits[] = "0123456789ABCDEF";
    for (size_t i = 0; i < bytes.len; i++) {
        char c = bytes.ptr[i];
        bool plain = ascii_is_alphanumeric(c) || (c && (strchr("-._~", c) || strchr(kept, c)));
        if (plain)
            buffer_add_char(out, c);
        else
            buffer_add(out, (slice){(char[]){'%', digits[(unsigned char)c >> 4], digits[c & 15]}, 3});
    }
}

void percent_decode(buffer *out, slice text) {
    while (text.len) {
        int byte = text.ptr[0] == '%' ? hex_pair(slice_skip(text, 1)) : -1;
        buffer_add_char(out, (char)(byte < 0 ? text.ptr[0] : byte));
        text = slice_skip(text, byte < 0 ? 1 : 3);
    }
}
