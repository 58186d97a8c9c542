/* Errors and the log. */
#include "unit.h"

#include <errno.h>

#include "base/log.h"
#include "base/utf8.h"

TEST(each_layer_adds_its_context_to_an_error) {
    error err;
    assert_false(error_errno(&err, ENOENT, "cannot read %s", "a.lua"));
    assert_false(error_wrap(&err, "line %d", 3));
    assert_int_equal(err.kind, ERROR_NOT_FOUND);
    assert_string_equal(err.message, "line 3: cannot read a.lua: No such file or directory");
}

TEST(a_new_message_may_quote_the_old_one) {
    error err;
    error_format(&err, ERROR_INVALID, "old");
    error_format(&err, ERROR_TOO_LARGE, "(%s)", err.message);
    assert_string_equal(err.message, "(old)");
}

TEST(a_long_error_is_cut_between_characters) {
    error err;
    error_format(&err, ERROR_INVALID, "x");
    for (int i = 0; i < 200; i++) {
        error_prefix(&err, "%s", i % 3 ? "😀" : "€");
        assert_true(utf8_valid(slice_of(err.message)));
    }
    assert_in_range(strlen(err.message), sizeof err.message - 4, sizeof err.message - 1);
}

static void collect(void *lines, log_level level, const char *message) {
    buffer_printf(lines, "%s %s\n", log_level_name(level), message);
}

static logger *logger_into(buffer *lines) {
    error err;
    logger *log =
        logger_create(&(log_options){.level = LOG_LEVEL_INFO, .output = collect, .context = lines}, &err);
    assert_non_null(log);
    return log;
}

TEST(a_message_stays_one_line_and_only_if_it_matters) {
    buffer lines = {0};
    logger *log = logger_into(&lines);
    log_write(NULL, LOG_LEVEL_ERROR, "unheard");
    log_write(log, LOG_LEVEL_DEBUG, "unheard");
    log_limited(log, LOG_LEVEL_DEBUG, SLICE(""), "unheard");
    log_write(log, LOG_LEVEL_WARN, "id %s", "a\nerror \x1b[2J");
    assert_string_equal(buffer_text(&lines), "warn id a\\nerror \\x1b[2J\n");

    buffer_clear(&lines);
    log_write(log, LOG_LEVEL_INFO, "%100000d", 1);
    assert_in_range(lines.len, 8000, 8300);
    logger_free(log);
    buffer_free(&lines);
}

TEST(a_flood_is_limited_and_does_not_silence_other_topics) {
    buffer lines = {0};
    logger *log = logger_into(&lines);
    for (int i = 0; i < 1000; i++)
        log_limited(log, LOG_LEVEL_INFO, i < 999 ? SLICE("a") : SLICE("b"), "%d", i);
    assert_string_equal(buffer_text(&lines),
                        "info 0\ninfo 1\ninfo 2\ninfo 3\ninfo 4\ninfo 5\ninfo 6\ninfo 7\n"
                        "info 8\ninfo 9\ninfo 999\n");
    logger_free(log);
    buffer_free(&lines);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_layer_adds_its_context_to_an_error),
        cmocka_unit_test(a_new_message_may_quote_the_old_one),
        cmocka_unit_test(a_long_error_is_cut_between_characters),
        cmocka_unit_test(a_message_stays_one_line_and_only_if_it_matters),
        cmocka_unit_test(a_flood_is_limited_and_does_not_silence_other_topics),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
