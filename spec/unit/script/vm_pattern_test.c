#include "base/random.h"
#include "vm_pattern_check.h"
#include "vm_rig.h"

static void add_pieces(buffer *out, const char *const *pieces, size_t piece_count, size_t most,
                       uint64_t *seed) {
    buffer_clear(out);
    for (uint64_t count = random_next(seed) % (most + 1); count; count--)
        buffer_add_text(out, pieces[random_next(seed) % piece_count]);
}

TEST(random_patterns_do_what_luajits_own_do) {
    static const char *const syntax[] = {
        "a",  "a",    "b",    ".",      ".",      "*",    "+",     "-",     "?",    "(",  ")",
        "()", "(a*)", "(.)",  "(%w+)",  "[ab]",   "[^a]", "[a-c]", "[%d-]", "[]a]", "[",  "]",
        "^",  "$",    "%",    "%1",     "%2",     "%0",   "%a",    "%d",    "%s",   "%W", "%p",
        "%.", "%b()", "%baa", "%f[%w]", "%f[%z]", "%f",   " ",     "\xC3",
    };
    static const char *const text[] = {"a", "a", "b", "c", "1", " ", "(",
                                       ")", ".", "-", "]", "^", "A", "\xC3"};
    static const char *const replacing[] = {"x", "%0", "%1", "%2", "%%", "%"};
    pattern_check check;
    assert_true(pattern_check_open(&check, 60000));
    buffer subject = {0}, pattern = {0}, replacement = {0};
    uint64_t seed = 1;
    for (int round = 0; round < 8000; round++) {
        add_pieces(&subject, text, COUNT_OF(text), 10, &seed);
        add_pieces(&pattern, syntax, COUNT_OF(syntax), 5, &seed);
        add_pieces(&replacement, replacing, COUNT_OF(replacing), 2, &seed);
        pattern_case c = {buffer_slice(&subject), buffer_slice(&pattern), buffer_slice(&replacement),
                          (int)(random_next(&seed) % 25) - 12};
        if (!pattern_check_agrees(&check, &c))
            fail_msg("'%s' in '%s' from %d: %s, not %s", buffer_text(&pattern), buffer_text(&subject),
                     c.position, buffer_text(&check.ours), buffer_text(&check.theirs));
    }
    buffer_free(&subject);
    buffer_free(&pattern);
    buffer_free(&replacement);
    pattern_check_close(&check);
}

TEST(every_class_takes_the_same_bytes_as_luajits) {
    char bytes[256];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (char)i;
    pattern_check check;
    assert_true(pattern_check_open(&check, 60000));
    for (int name = 1; name < 256; name++) {
        char pattern[] = {'%', (char)name};
        assert_true(
            pattern_check_agrees(&check, &(pattern_case){{bytes, sizeof bytes}, {pattern, 2}, SLICE(""), 1}));
    }
    pattern_check_close(&check);
}

TEST(a_zero_byte_in_a_pattern_is_a_character_and_limits_are_errors) {
    rig r = {0};
    rig_open(&r);
    assert_gives("return ('a\\0b'):match '^a\\0(.)$'", "b");
    assert_fails("string.match('a', ('()'):rep(33))", "too many captures");
    assert_fails("string.match(('a'):rep(300), ('a?'):rep(300))", "pattern too complex");
    assert_fails("string.gsub('a', '.', { a = {} })", "invalid replacement value (a table)");
    rig_close(&r);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_patterns_do_what_luajits_own_do),
        cmocka_unit_test(every_class_takes_the_same_bytes_as_luajits),
        cmocka_unit_test(a_zero_byte_in_a_pattern_is_a_character_and_limits_are_errors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
