/* Names what people and other programs commonly write where JSON does not allow it. Each function gives
 * a static text, or NULL when it knows no better than the scanner. Safe on any thread. */
#pragma once

#include "base/slice.h"

/* For a fault at the start of `at`. `before` is the part of the same value that precedes it. */
const char *slip_in_json(slice before, slice at);

/* For the body of a structured or batch message that was refused. */
const char *slip_in_body(slice body);
