#include "filter/pattern.h"

#include <stdlib.h>

#include "base/random.h"
#include "unit.h"

static bool fits(pattern_syntax syntax, const char *source, const char *text) {
    pattern *p = pattern_create(syntax, slice_of(source));
    assert_non_null(p);
    bool result = pattern_fits(p, slice_of(text));
    pattern_free(p);
    return result;
}

TEST(a_star_is_any_run_of_characters_and_nothing_else_is_special) {
    assert_true(fits(PATTERN_GLOB, "shop.*", "shop.order.placed"));
    assert_true(fits(PATTERN_GLOB, "shop.*", "shop."));
    assert_false(fits(PATTERN_GLOB, "shop.*", "shopX"));
    assert_true(fits(PATTERN_GLOB, "*.order.*", "shop.order.placed"));
    assert_false(fits(PATTERN_GLOB, "ab*ba", "aba"));
    assert_true(fits(PATTERN_GLOB, "*", ""));
    assert_false(fits(PATTERN_GLOB, "", "a"));
    assert_false(fits(PATTERN_GLOB, "a?%_", "abcd"));
    assert_true(fits(PATTERN_GLOB, "a\\*", "a\\b"));
}

TEST(knative_comparisons_have_no_wildcards) {
    assert_false(fits(PATTERN_EXACT, "a*", "ab"));
    assert_true(fits(PATTERN_EXACT, "a*", "a*"));
    assert_true(fits(PATTERN_PREFIX, "a*", "a*b"));
    assert_false(fits(PATTERN_PREFIX, "a%", "ab"));
    assert_true(fits(PATTERN_SUFFIX, "*b", "a*b"));
    assert_false(fits(PATTERN_SUFFIX, "*b", "ab"));
}

static const char *after_character(const char *text) {
    do {
        text++;
    } while ((*text & 0xC0) == 0x80);
    return text;
}

static bool backtracking_like(const char *like, const char *text) {
    if (*like == '%')
        return backtracking_like(like + 1, text) || (*text && backtracking_like(like, after_character(text)));
    if (*like == '_') return *text && backtracking_like(like + 1, after_character(text));
    if (*like == '\\' && (like[1] == '%' || like[1] == '_')) like++;
    return *like == *text && (!*like || backtracking_like(like + 1, text + 1));
}

static const char *random_text(uint64_t *seed, const char *const *alphabet, size_t size, buffer *out) {
    buffer_clear(out);
    for (uint64_t left = random_next(seed) % 9; left > 0; left--)
        buffer_add_text(out, alphabet[random_next(seed) % size]);
    return buffer_text(out);
}

TEST(like_agrees_with_a_backtracking_matcher) {
    static const char *const in_patterns[] = {"a", "a", "é", "%", "%", "%", "_", "_", "\\"};
    static const char *const in_texts[] = {"a", "a", "a", "a", "é", "é", "😀", "%", "\\"};
    uint64_t seed = 1;
    buffer like = {0}, text = {0};
    int matches = 0;
    for (int round = 0; round < 100000; round++) {
        const char *l = random_text(&seed, in_patterns, COUNT_OF(in_patterns), &like);
        const char *t = random_text(&seed, in_texts, COUNT_OF(in_texts), &text);
        bool expected = backtracking_like(l, t);
        if (fits(PATTERN_LIKE, l, t) != expected) fail_msg("'%s' LIKE '%s' should be %d", t, l, expected);
        matches += expected;
    }
    assert_true(matches > 5000);
    buffer_free(&like);
    buffer_free(&text);
}

TEST(patterns_that_would_backtrack_for_ever_finish) {
    enum { LENGTH = 1 << 20 };
    char *text = calloc(1, LENGTH + 1);
    assert_non_null(text);
    memset(text, 'a', LENGTH);
    assert_false(fits(PATTERN_GLOB, "*a*a*a*a*a*a*a*a*a*a*a*a*b*", text));
    assert_false(fits(PATTERN_LIKE, "%a_%a_%a_%a_%a_%a_%a_%a_%a_%_b", text));
    free(text);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_star_is_any_run_of_characters_and_nothing_else_is_special),
        cmocka_unit_test(knative_comparisons_have_no_wildcards),
        cmocka_unit_test(like_agrees_with_a_backtracking_matcher),
        cmocka_unit_test(patterns_that_would_backtrack_for_ever_finish),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
