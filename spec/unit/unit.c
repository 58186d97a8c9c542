#include "unit.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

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

static unit_folder make_folder_in(const char *parent) {
    unit_folder folder;
    snprintf(folder.path, sizeof folder.path, "%s/weir-unit-XXXXXX", parent);
    assert_non_null(mkdtemp(folder.path));
    return folder;
}

unit_folder unit_folder_make(void) {
    return make_folder_in("/tmp");
}

unit_folder unit_folder_make_in_memory(void) {
    return make_folder_in(access("/dev/shm", W_OK) == 0 ? "/dev/shm" : "/tmp");
}

void unit_folder_write(const unit_folder *folder, const char *name, const char *text) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", folder->path, name);
    char *last_slash = strrchr(path, '/');
    *last_slash = '\0';
    error err;
    assert_true(file_make_directory(path, &err));
    *last_slash = '/';
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

void unit_folder_remove(const char *path) {
    assert_int_equal(nftw(path, remove_one, 16, FTW_DEPTH | FTW_PHYS), 0);
}
