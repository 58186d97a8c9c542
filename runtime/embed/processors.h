/* How many processors this process may keep busy. Linux only. */
#pragma once

#include <stddef.h>

/* Those of its affinity mask, or fewer if a cgroup limits its CPU time. At least 1. */
size_t processors_usable(void);

/* The tightest CPU quota, rounded up, of the cgroup that `membership` (the text of /proc/self/cgroup) names
 * under `root`, and of its parents. SIZE_MAX if there is none. */
size_t processors_in_quota(const char *membership, const char *root);
