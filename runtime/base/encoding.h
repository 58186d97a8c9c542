/* Base64, hex and percent-encoding. Each appends to `out`. */
#pragma once

#include "base/buffer.h"

/* The standard alphabet, padded. */
void base64_encode(buffer *out, slice bytes);

/* Takes either alphabet, with or without padding, and skips white space. On false, `out` is as it was. */
bool base64_decode(buffer *out, slice text);

/* Lower case. */
void hex_encode(buffer *out, slice bytes);

/* Takes either case. On false, `out` is as it was. */
bool hex_decode(buffer *out, slice text);

/* The value of a hex digit, or -1. */
int hex_digit(char c);

/* The byte that the first two digits of `text` spell, or -1. */
int hex_pair(slice text);

/* Encodes all but letters, digits, "-._~" and the characters of `kept`. */
void percent_encode(buffer *out, slice bytes, const char *kept);

/* Decodes once. A "%" without two hex digits stays. */
void percent_decode(buffer *out, slice text);
