#include "unit.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"

void unit_assert_slice(slice actual, const char *expected, const char *file, int line) {
    if (slice_is(actual, expected)) return;
    print_error("\"%.*s\" != \"%s\"\n", SLICE_ARG(actual), expected);
    _fail(file, line);
}

void unit_assert_contains(const char *text, const char *part, const char *file, int line) {
    if (strstr(text, part)) return;
    print_error("\"%s\" does not contain \"%s\"\n", text, part);
    _fail(file, line);
}

void unit_skip_without(const char *what) {
    if (getenv("CI")) fail_msg("CI needs %s", what);
    print_message("skipped: needs %s\n", what);
    skip();
}

void unit_read_shared(const char *path, buffer *out) {
    const char *root = getenv("WEIR_SHARED");
    char full[4096];
    snprintf(full, sizeof full, "%s/%s", root ? root : WEIR_SOURCE_DIR "/../shared", path);
    error err;
    if (!file_read(full, SIZE_MAX, out, &err)) unit_skip_without(full);
}
