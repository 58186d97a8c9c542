/* JSON text for tests. */
#pragma once

#include "unit.h"
#include "json/value.h"

/* Appends a random valid array or object, with every kind of token and of white space. */
void sample_json(buffer *out, uint64_t *seed);

/* Scans text that must be valid. */
json_value sample_scan(const char *text, arena *a);
