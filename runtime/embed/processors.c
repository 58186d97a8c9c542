#include "embed/processors.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>

#include "base/file.h"

static void add_file(buffer *text, const char *root, slice group, const char *name) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s%.*s/%s", root, SLICE_ARG(group), name);
    error ignored;
    if (file_read(path, 128, text, &ignored)) text->len = slice_trim(buffer_slice(text)).len;
    buffer_add_char(text, ' ');
}

/* Version 2 has "QUOTA PERIOD" in one file, and version 1 in two. No limit reads "max" or "-1". */
static size_t quota_of(const char *root, slice group, bool version_2) {
    buffer text = {0};
    add_file(&text, root, group, version_2 ? "cpu.max" : "cpu.cfs_quota_us");
    if (!version_2) add_file(&text, root, group, "cpu.cfs_period_us");
    slice rest = buffer_slice(&text);
    uint64_t quota, period;
    bool limited =
        slice_to_u64(slice_cut(&rest, ' '), &quota) && slice_to_u64(slice_trim(rest), &period) && period;
    buffer_free(&text);
    return limited ? MAX((quota + period - 1) / period, 1) : SIZE_MAX;
}

static size_t tightest_quota(const char *root, slice group, bool version_2) {
    size_t tightest = quota_of(root, group, version_2);
    while (group.len) {
        if (group.ptr[--group.len] != '/') continue;
        size_t parents = quota_of(root, group, version_2);
        tightest = MIN(tightest, parents);
    }
    return tightest;
}

static bool lists_cpu(slice controllers) {
    while (controllers.len) {
        if (slice_is(slice_cut(&controllers, ','), "cpu")) return true;
    }
    return false;
}

size_t processors_in_quota(const char *membership, const char *root) {
    char version_1_root[PATH_MAX / 2];
    snprintf(version_1_root, sizeof version_1_root, "%s/cpu", root);
    size_t tightest = SIZE_MAX;
    for (slice rest = slice_of(membership); rest.len;) {
        slice line = slice_cut(&rest, '\n');
        slice_cut(&line, ':');
        slice controllers = slice_cut(&line, ':');
        if (controllers.len && !lists_cpu(controllers)) continue;
        size_t quota = tightest_quota(controllers.len ? version_1_root : root, line, !controllers.len);
        tightest = MIN(tightest, quota);
    }
    return tightest;
}

size_t processors_usable(void) {
    cpu_set_t allowed;
    size_t count = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? (size_t)CPU_COUNT(&allowed) : 1;
    buffer membership = {0};
    error ignored;
    file_read("/proc/self/cgroup", 1 << 16, &membership, &ignored);
    size_t quota = processors_in_quota(buffer_text(&membership), "/sys/fs/cgroup");
    buffer_free(&membership);
    return MIN(count, quota);
}
