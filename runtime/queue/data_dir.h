/* The data directory: private to its owner, and used by one process at a time. */
#pragma once

#include "base/error.h"

/* Makes the directory if need be, and locks it. Returns a descriptor whose closing unlocks it, or -1.
 * `in_use` says whether the failure is that another weir holds it; the message then names its pid. */
int data_dir_lock(const char *path, bool *in_use, error *err);
