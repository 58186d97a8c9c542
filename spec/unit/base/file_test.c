#include "unit.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

TEST(a_file_is_appended_up_to_exactly_the_limit) {
    char path[] = "/tmp/weir-file-XXXXXX";
    int fd = mkstemp(path);
    assert_int_equal(ftruncate(fd, 32768), 0);
    close(fd);

    buffer out = {0};
    error err;
    assert_true(file_read(path, 32768, &out, &err) && file_read(path, 32768, &out, &err));
    assert_int_equal(out.len, 65536);
    assert_false(file_read(path, 32767, &out, &err));
    assert_int_equal(err.kind, ERROR_TOO_LARGE);

    assert_int_equal(unlink(path), 0);
    assert_false(file_read(path, 1, &out, &err));
    assert_int_equal(err.kind, ERROR_NOT_FOUND);
    assert_contains(err.message, path);
    buffer_free(&out);
}

TEST(what_is_no_ordinary_file_is_refused) {
    buffer out = {0};
    error err;
    assert_false(file_read("/dev/zero", 100000, &out, &err));
    assert_contains(err.message, "larger than");
    assert_false(file_read("/", 100000, &out, &err));
    assert_contains(err.message, "directory");
    buffer_free(&out);
}

TEST(a_directory_is_made_private_with_its_parents) {
    unit_folder root = unit_folder_make();
    char path[128];
    snprintf(path, sizeof path, "%s/a//b/", root.path);
    error err;
    assert_true(file_make_directory(path, &err));
    assert_true(file_make_directory(path, &err));

    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    assert_int_equal(status.st_mode & 0777, 0700);
    unit_folder_remove(root.path);
}

TEST(a_file_in_a_directorys_way_is_named) {
    error err;
    assert_false(file_make_directory(WEIR_SOURCE_DIR "/CMakeLists.txt/data", &err));
    assert_contains(err.message, "/CMakeLists.txt is not a directory");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_is_appended_up_to_exactly_the_limit),
        cmocka_unit_test(what_is_no_ordinary_file_is_refused),
        cmocka_unit_test(a_directory_is_made_private_with_its_parents),
        cmocka_unit_test(a_file_in_a_directorys_way_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
