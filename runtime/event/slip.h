/* Names what people and other programs commonly write where JSON does not allow it. Safe on any thread. */
#pragma once

#include "base/error.h"
#include "base/slice.h"

/* A static text for a fault at the start of `at`, or NULL when the scanner's own is the best. `before` is
 * the part of the same value that precedes it. */
const char *slip_in_json(slice before, slice at);

/* Adds the slip, if there is one, to the error with which a whole JSON text was refused. */
void slip_explain(slice body, error *err);
