/* Undoes gzip, within a limit. Safe on any thread. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Fills the empty `out`. More than `max` bytes is ERROR_TOO_LARGE, and damage is ERROR_INVALID; either
 * way `out` keeps what came before, up to `max`. */
bool gunzip(slice packed, size_t max, buffer *out, error *err);
