#include "filter/cesql/cesql.h"

#include <stdlib.h>

#include "filter/sample.h"
#include "json/string.h"
#include "json/value.h"

static const char *const problem_names[] = {
    [CESQL_FINE] = "",
    [CESQL_MATH] = "math",
    [CESQL_CAST] = "cast",
    [CESQL_MISSING_ATTRIBUTE] = "missingAttribute",
    [CESQL_FUNCTION_EVALUATION] = "functionEvaluation",
};

/* Appends the result, with strings in single quotes, and returns the error's name in the test kit. */
static const char *run(const char *expression, const event *ev, buffer *result) {
    error err;
    cesql *sql = cesql_compile(slice_of(expression), &err);
    if (!sql) {
        buffer_add_text(result, "false");
        return err.kind == ERROR_NOT_FOUND ? "missingFunction" : "parse";
    }
    char scratch[CESQL_SCRATCH_SIZE];
    cesql_value value;
    cesql_problem problem = cesql_evaluate(sql, ev, scratch, &value);
    if (value.type == CESQL_STRING) buffer_printf(result, "'%.*s'", SLICE_ARG(value.text));
    if (value.type == CESQL_INTEGER) buffer_printf(result, "%d", value.number);
    if (value.type == CESQL_BOOLEAN) buffer_add_text(result, value.number ? "true" : "false");
    cesql_free(sql);
    return problem_names[problem];
}

/* `expected` may be NULL, for any result. */
static void assert_outcome(const char *expression, const event *ev, const char *expected,
                           const char *problem) {
    buffer result = {0};
    const char *actual = run(expression, ev, &result);
    if (strcmp(actual, problem) != 0 || (expected && !slice_is(buffer_slice(&result), expected)))
        fail_msg("%.200s gave %.200s [%s], not %s [%s]", expression, buffer_text(&result), actual,
                 expected ? expected : "anything", problem);
    buffer_free(&result);
}

static void assert_gives(const char *expression, const char *expected, const char *problem) {
    arena a = {0};
    event ev = sample_event(&a, "");
    assert_outcome(expression, &ev, expected, problem);
    arena_free(&a);
}

/* A string's value, or the spelling of anything else, with a NUL after it. */
static const char *text_of(json_value value, arena *a) {
    return arena_copy(a, json_type_of(value) == JSON_STRING ? json_string_value(value.text, a) : value.text)
        .ptr;
}

static void set_attributes(event *ev, json_value object) {
    error err;
    slice key;
    json_value value;
    for (json_cursor cursor = json_enter(object); json_next(&cursor, &key, &value);) {
        slice name = json_string_inside(key);
        const char *text = text_of(value, ev->arena);
        json_type type = json_type_of(value);
        assert_true(type == JSON_STRING   ? event_set_string(ev, name, slice_of(text), &err)
                    : type == JSON_NUMBER ? event_set_number(ev, name, strtod(text, NULL), &err)
                                          : event_set_boolean(ev, name, type == JSON_TRUE, &err));
    }
}

static void check_kit_case(slice line) {
    arena a = {0};
    error err;
    json_value item;
    assert_true(json_scan(line, JSON_MAX_DEPTH, &a, &item, &err));
    event ev = sample_event(&a, "");
    set_attributes(&ev, json_member(item, SLICE("event")));
    set_attributes(&ev, json_member(item, SLICE("eventOverrides")));

    buffer expected = {0};
    json_value result = json_member(item, SLICE("result"));
    const char *quote = json_type_of(result) == JSON_STRING ? "'" : "";
    buffer_printf(&expected, "%s%s%s", quote, text_of(result, &a), quote);
    assert_outcome(text_of(json_member(item, SLICE("expression")), &a), &ev,
                   expected.len ? buffer_text(&expected) : NULL,
                   text_of(json_member(item, SLICE("error")), &a));
    buffer_free(&expected);
    arena_free(&a);
}

TEST(every_case_of_the_public_test_kit_passes) {
    buffer kit = {0};
    unit_read_shared("conformance/cesql.jsonl", &kit);
    int count = 0;
    for (slice rest = slice_trim(buffer_slice(&kit)); rest.len; count++)
        check_kit_case(slice_cut(&rest, '\n'));
    assert_int_equal(count, 275);
    buffer_free(&kit);
}

TEST(operators_bind_as_the_grammar_says) {
    assert_gives("10 - 3 - 2", "5", "");
    assert_gives("4-1", "3", "");
    assert_gives("1 + 2 * 3 = 7", "true", "");
    assert_gives("1 < 2 = TRUE", "true", "");
    assert_gives("FALSE AND FALSE OR TRUE", "false", "");
    assert_gives("TRUE XOR TRUE OR TRUE", "false", "");
    assert_gives("TRUE XOR FALSE AND missing", "true", "");
    assert_gives("NOT type = 'test'", "false", "cast");
    assert_gives("-1 IN (-1) AND +2 = 2", "true", "");
}

TEST(arithmetic_truncates_and_never_wraps) {
    assert_gives("-7 / 2", "-3", "");
    assert_gives("-7 % 2", "-1", "");
    assert_gives("2147483647 + 1", "0", "math");
    assert_gives("-2147483648 / -1", "0", "math");
    assert_gives("-2147483648 % -1", "0", "");
    assert_gives("--2147483648", "0", "math");
    assert_gives("STRING(-2147483648)", "'-2147483648'", "");
    assert_gives("INT('2147483648')", "0", "cast");
    assert_gives("IS_INT('12') AND NOT IS_BOOL('12')", "true", "");
}

TEST(string_functions_count_characters_and_know_every_alphabet) {
    assert_gives("LENGTH('Köln😀')", "5", "");
    assert_gives("LEFT('Köln', 2)", "'Kö'", "");
    assert_gives("RIGHT('Köln', 3)", "'öln'", "");
    assert_gives("SUBSTRING('😀öx', -2, 1)", "'ö'", "");
    assert_gives("SUBSTRING('abc', 1, -1)", "''", "functionEvaluation");
    assert_gives("UPPER('köln łódź привет ß')", "'KÖLN ŁÓDŹ ПРИВЕТ ß'", "");
    assert_gives("LOWER('ΑΘΗΝΑ İȺ')", "'αθηνα iⱥ'", "");
    assert_gives("TRIM('\t\u00a0a b\u3000\n')", "'a b'", "");
    assert_gives("'it''s'", "'it's'", "");
}

TEST(strings_in_the_making_do_not_overwrite_each_other) {
    assert_gives("CONCAT_WS(UPPER('x'), 1, LOWER('AB'), CONCAT(RIGHT(UPPER('abc'), 2), 23), TRUE)",
                 "'1XabXBC23Xtrue'", "");
    assert_gives("UPPER('a') = UPPER('b')", "false", "");
    assert_gives("STRING(12) IN (11, LOWER('X'), 10 + 2)", "true", "");
}

static const char *repeated(buffer *out, const char *before, int times, const char *middle,
                            const char *after) {
    buffer_clear(out);
    for (int i = 0; i < times; i++)
        buffer_add_text(out, before);
    buffer_add_text(out, middle);
    for (int i = 0; i < times; i++)
        buffer_add_text(out, after);
    return buffer_text(out);
}

TEST(scratch_memory_is_bounded_and_reused) {
    arena a = {0};
    buffer text = {0};
    event ev = sample_event(&a, repeated(&text, "", 40000, "big=", "x"));
    assert_outcome("CONCAT(big, big)", &ev, "''", "functionEvaluation");
    assert_outcome("UPPER(big) LIKE 'X%' AND UPPER(big) != 'a' AND LENGTH(UPPER(big)) = 40000", &ev, "true",
                   "");
    buffer_free(&text);
    arena_free(&a);
}

TEST(long_runs_of_operators_work_but_deep_nesting_is_refused) {
    buffer text = {0};
    assert_gives(repeated(&text, "type = 'x' OR ", 20000, "TRUE", ""), "true", "");
    assert_gives(repeated(&text, "1 + ", 20000, "1", ""), "20001", "");
    assert_gives(repeated(&text, "(", CESQL_MOST_DEPTH, "1", ")"), "1", "");
    const char *const nests[][2] = {{"(", ")"},    {"NOT ", ""},    {"-", ""},
                                    {"ABS(", ")"}, {"1 IN (", ")"}, {"", " LIKE 'a'"}};
    for (size_t i = 0; i < COUNT_OF(nests); i++) {
        error err;
        assert_null(cesql_compile(slice_of(repeated(&text, nests[i][0], 100000, "1", nests[i][1])), &err));
        assert_contains(err.message, "nested more than 64 deep");
    }
    buffer_free(&text);
}

TEST(a_syntax_error_names_its_column) {
    const char *const cases[][2] = {
        {"type = ", "column 8: expected a value, found the end"},
        {"type == 'a'", "column 7: expected a value, found \"=\""},
        {"'é' = 'abc", "column 7: the string is not closed"},
        {"a = 1\r\n  AND (b", "line 2, column 9: expected \")\", found the end"},
        {"a 'b'", "column 3: expected an operator, found 'b'"},
        {"a \x1b", "column 3: expected an operator, found \"\\x1b\""},
        {"a NOT b", "column 7: expected LIKE or IN, found \"b\""},
        {"a IN ()", "column 7: expected a value, found \")\""},
        {"a LIKE b", "column 8: expected a pattern in quotes, found \"b\""},
        {"EXISTS 'a'", "column 8: expected an attribute, found 'a'"},
        {"a = 2147483648", "column 5: the number does not fit in 32 bits"},
        {"a = '\xff'", "column 6: the text is not UTF-8"},
        {"room_id = 1", "column 1: \"room_id\" is not a valid attribute name (a-z and 0-9 only)"},
        {"1 + size(a)", "column 5: there is no function size"},
        {"left(a)", "column 1: too few arguments for LEFT"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        error err;
        assert_null(cesql_compile(slice_of(cases[i][0]), &err));
        assert_string_equal(err.message, cases[i][1]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_case_of_the_public_test_kit_passes),
        cmocka_unit_test(operators_bind_as_the_grammar_says),
        cmocka_unit_test(arithmetic_truncates_and_never_wraps),
        cmocka_unit_test(string_functions_count_characters_and_know_every_alphabet),
        cmocka_unit_test(strings_in_the_making_do_not_overwrite_each_other),
        cmocka_unit_test(scratch_memory_is_bounded_and_reused),
        cmocka_unit_test(long_runs_of_operators_work_but_deep_nesting_is_refused),
        cmocka_unit_test(a_syntax_error_names_its_column),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
