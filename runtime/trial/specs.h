/* Runs busted, in a Lua state of its own with no guards, where `require "weir.test"` works. */
#pragma once

#include "base/error.h"

/* `arguments` are busted's, and end with NULL. Busted reports to standard output, and `*passed` is its
 * verdict. False if it could not be run. */
bool specs_run(const char *const *arguments, bool *passed, error *err);
