/* What each fuzz target defines. It aborts when a property does not hold.
 *
 * The build includes this before anything else, so it includes no header that reads feature macros. */
#pragma once

#include <stddef.h>

int LLVMFuzzerTestOneInput(const unsigned char *data, size_t size);
