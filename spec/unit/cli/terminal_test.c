#include "cli/terminal.h"

#include <fcntl.h>
#include <stdlib.h>

#include "unit.h"

static void add_row(terminal_table *table, const char *name, int count, const char *note) {
    terminal_table_cell(table, STYLE_PLAIN, slice_of(name));
    terminal_table_printf(table, STYLE_BAD, "%d", count);
    terminal_table_cell(table, STYLE_PLAIN, slice_of(note));
    terminal_table_end_row(table);
}

TEST(columns_line_up_whatever_their_text) {
    terminal_table table = {0};
    terminal_table_headings(&table, "SINK\tDEAD>\tNOTE");
    add_row(&table, "Köln", 123456, "");
    add_row(&table, "東京都", 7, "a\x1b[2J\n");
    buffer out = {0};
    terminal_table_finish(&table, false, &out);
    assert_slice(buffer_slice(&out), "SINK      DEAD  NOTE\n"
                                     "Köln    123456\n"
                                     "東京都       7  a\\x1b[2J\\n\n");
    buffer_free(&out);
}

TEST(colour_takes_no_room_in_a_column) {
    terminal_table table = {0};
    add_row(&table, "a", 1, "x");
    add_row(&table, "b", 22, "y");
    buffer out = {0};
    terminal_table_finish(&table, true, &out);
    assert_slice(buffer_slice(&out), "a  \x1b[31m1\x1b[0m   x\nb  \x1b[31m22\x1b[0m  y\n");
    buffer_free(&out);
}

TEST(colour_needs_a_terminal_and_gives_way_to_no_color) {
    FILE *file = tmpfile();
    FILE *terminal = fdopen(posix_openpt(O_RDWR | O_NOCTTY), "w");
    assert_true(file && terminal);
    setenv("TERM", "xterm", 1);
    setenv("NO_COLOR", "", 1);
    assert_false(terminal_has_colour(file));
    assert_true(terminal_has_colour(terminal));
    setenv("NO_COLOR", "1", 1);
    assert_false(terminal_has_colour(terminal));
    fclose(file);
    fclose(terminal);
}

TEST(json_becomes_one_line_that_cannot_steer_a_terminal) {
    buffer out = {0};
    terminal_add_json(&out, SLICE("{\n  \"a\": \"x y\x7f\xc2\x9b\\n\\\\é\"\n}"));
    assert_slice(buffer_slice(&out), "{\"a\":\"x y\\u007f\\u009b\\n\\\\é\"}");
    buffer_free(&out);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(columns_line_up_whatever_their_text),
        cmocka_unit_test(colour_takes_no_room_in_a_column),
        cmocka_unit_test(colour_needs_a_terminal_and_gives_way_to_no_color),
        cmocka_unit_test(json_becomes_one_line_that_cannot_steer_a_terminal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
