#include "filter/sample.h"

/* Releases the filter. */
static bool matches_at(filter *f, const char *attributes, const char *path) {
    arena a = {0};
    event ev = sample_event(&a, attributes);
    bool result = filter_match(f, &ev, slice_of(path));
    arena_free(&a);
    filter_release(f);
    return result;
}

static bool matches(filter *f, const char *attributes) {
    return matches_at(f, attributes, "/");
}

static filter *shop_or_crm_in_eu(void) {
    return sample_all(sample_any(sample_glob("type", "shop.*"), sample_glob("type", "crm.*")),
                      sample_glob("region", "eu"));
}

TEST(a_table_needs_every_field_and_one_of_its_list) {
    assert_true(matches(shop_or_crm_in_eu(), "type=crm.lead region=eu"));
    assert_false(matches(shop_or_crm_in_eu(), "type=crm.lead region=EU"));
    assert_false(matches(shop_or_crm_in_eu(), "type=crm.lead"));
    assert_false(matches(shop_or_crm_in_eu(), "type=hr.hired region=eu"));
}

TEST(the_request_path_is_matched_as_a_glob) {
    assert_true(matches_at(sample_path("/shop/*"), "", "/shop/default"));
    assert_false(matches_at(sample_path("/shop/default"), "", "/shop/default2"));
}

TEST(an_empty_value_in_attributes_means_present) {
    assert_true(matches(sample_compare(FILTER_ATTRIBUTES, "x", ""), "x=1"));
    assert_true(matches(sample_compare(FILTER_ATTRIBUTES, "x", ""), "x="));
    assert_false(matches(sample_compare(FILTER_ATTRIBUTES, "x", ""), "y=1"));
    assert_false(matches(sample_compare(FILTER_ATTRIBUTES, "x", "*"), "x=1"));
}

TEST(prefix_and_suffix_look_at_their_own_end) {
    assert_true(matches(sample_compare(FILTER_PREFIX, "source", "/a"), "source=/a/b"));
    assert_false(matches(sample_compare(FILTER_PREFIX, "source", "/b"), "source=/a/b"));
    assert_true(matches(sample_compare(FILTER_SUFFIX, "source", "/b"), "source=/a/b"));
    assert_false(matches(sample_compare(FILTER_SUFFIX, "source", "/a"), "source=/a/b"));
}

TEST(a_missing_attribute_fails_so_its_negation_passes) {
    assert_false(matches(sample_compare(FILTER_EXACT, "silent", "true"), ""));
    assert_true(matches(sample_not(sample_compare(FILTER_EXACT, "silent", "true")), ""));
    assert_true(matches(sample_not(sample_sql("silent")), ""));
}

TEST(booleans_and_integers_compare_by_their_string_form) {
    arena a = {0};
    error err;
    event ev = sample_event(&a, "");
    assert_true(event_set_boolean(&ev, SLICE("silent"), true, &err));
    assert_true(event_set_number(&ev, SLICE("level"), -42, &err));
    filter *f = sample_all(sample_compare(FILTER_EXACT, "silent", "true"), sample_glob("level", "-4*"));
    assert_true(filter_match(f, &ev, SLICE("/")));
    filter_release(f);
    arena_free(&a);
}

TEST(sql_matches_only_when_it_gives_true_without_an_error) {
    assert_true(matches(sample_sql("type LIKE 'shop.%' AND priority > 3"), "type=shop.a priority=4"));
    assert_false(matches(sample_sql("priority > 3"), "priority=high"));
    assert_false(matches(sample_sql("missing = 1 OR TRUE"), ""));
    assert_false(matches(sample_sql("1"), ""));
    assert_false(matches(sample_sql("'true'"), ""));
}

TEST(empty_values_and_bad_names_are_refused) {
    error err;
    assert_null(filter_compare(FILTER_PREFIX, SLICE("type"), SLICE(""), &err));
    assert_string_equal(err.message, "the value for \"type\" is empty");
    assert_null(filter_any(NULL, 0, &err));
    assert_string_equal(err.message, "the list is empty");
    assert_null(filter_sql((slice){0}, &err));
    assert_string_equal(err.message, "column 1: expected a value, found the end");
    assert_null(filter_glob(SLICE("room_id"), SLICE("*"), &err));
    assert_contains(err.message, "\"roomid\"");
}

TEST(nesting_is_bounded) {
    error err;
    filter *f = sample_glob("type", "a");
    for (int depth = 1; depth < FILTER_MOST_DEPTH; depth++)
        f = sample_not(f);
    assert_null(filter_not(f, &err));
    assert_int_equal(err.kind, ERROR_TOO_LARGE);
    assert_true(matches(f, "type=b"));
}

TEST(sharing_parts_cannot_make_a_filter_of_exponential_cost) {
    error err;
    filter *f = sample_glob("type", "a"), *doubled;
    while ((doubled = filter_any((filter *[]){f, f}, 2, &err))) {
        filter_release(f);
        f = doubled;
    }
    assert_string_equal(err.message, "the filter has more than 100000 parts");
    assert_false(matches(f, "type=b"));
}

static void assert_described(filter *f, const char *expected) {
    buffer text = {0};
    filter_describe(f, &text);
    assert_slice(buffer_slice(&text), expected);
    buffer_free(&text);
    filter_release(f);
}

TEST(a_description_reads_as_the_match_was_written) {
    assert_described(sample_glob("type", "crm.*"), "\"crm.*\"");
    assert_described(shop_or_crm_in_eu(), "(\"shop.*\" or \"crm.*\") and region = \"eu\"");
    assert_described(sample_all(sample_path("/a"), sample_not(sample_compare(FILTER_SUFFIX, "id", "7"))),
                     "request_path = \"/a\" and not id ends with \"7\"");
    assert_described(sample_sql(" a = 'b'\n"), "sql \"a = 'b'\"");
}

TEST(a_description_is_one_short_printable_line) {
    assert_described(sample_glob("type", "a\x1b"), "\"a\\x1b\"");
    filter *f = sample_glob("type", "é");
    for (int i = 0; i < 40; i++)
        f = sample_any(f, sample_glob("type", "é"));
    buffer text = {0};
    filter_describe(f, &text);
    assert_true(text.len <= 120 && slice_ends_with(buffer_slice(&text), SLICE("...")));
    buffer_free(&text);
    filter_release(f);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_table_needs_every_field_and_one_of_its_list),
        cmocka_unit_test(the_request_path_is_matched_as_a_glob),
        cmocka_unit_test(an_empty_value_in_attributes_means_present),
        cmocka_unit_test(prefix_and_suffix_look_at_their_own_end),
        cmocka_unit_test(a_missing_attribute_fails_so_its_negation_passes),
        cmocka_unit_test(booleans_and_integers_compare_by_their_string_form),
        cmocka_unit_test(sql_matches_only_when_it_gives_true_without_an_error),
        cmocka_unit_test(empty_values_and_bad_names_are_refused),
        cmocka_unit_test(nesting_is_bounded),
        cmocka_unit_test(sharing_parts_cannot_make_a_filter_of_exponential_cost),
        cmocka_unit_test(a_description_reads_as_the_match_was_written),
        cmocka_unit_test(a_description_is_one_short_printable_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
