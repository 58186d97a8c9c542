/* Attribute values in HTTP headers. The specification asks for percent-encoding, which most SDKs
 * neither write nor read, so each side of weir chooses. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "base/error.h"

typedef enum { HEADER_VALUES_RAW, HEADER_VALUES_PERCENT } header_values;

/* Gives UTF-8, borrowed from `value` or in `a`. Raw bytes that are not UTF-8 are read as Latin-1;
 * percent-encoded ones are ERROR_INVALID. */
bool header_value_decode(slice value, header_values style, arena *a, slice *text, error *err);

/* Control characters are percent-encoded in either style, so no value can end its line. */
void header_value_encode(buffer *out, slice text, header_values style);
