#include "filter/route_index.h"

#include <stdio.h>

#include "base/random.h"
#include "filter/sample.h"

/* Releases the filters. */
static route_index *index_of(filter **filters, size_t count) {
    error err;
    route_index *index = route_index_create(filters, count, &err);
    assert_non_null(index);
    for (size_t i = 0; i < count; i++)
        filter_release(filters[i]);
    return index;
}

static void assert_candidates(const route_index *index, const char *type, const char *expected) {
    buffer found = {0};
    for (size_t i = 0; (i = route_index_next(index, slice_of(type), i)) != ROUTE_NONE; i++)
        buffer_printf(&found, "%s%zu", found.len ? " " : "", i);
    assert_slice(buffer_slice(&found), expected);
    buffer_free(&found);
}

TEST(candidates_come_once_each_in_file_order) {
    filter *filters[] = {
        sample_glob("type", "shop.order.placed"),
        sample_glob("type", "*.placed"),
        sample_any(sample_glob("type", "shop.*"), sample_glob("type", "shop.order.*")),
        sample_glob("type", "crm.*"),
        NULL,
        sample_glob("type", "shop.order"),
    };
    route_index *index = index_of(filters, COUNT_OF(filters));
    assert_candidates(index, "shop.order.placed", "0 1 2 4");
    assert_candidates(index, "shop.order", "1 2 4 5");
    assert_candidates(index, "crm.", "1 3 4");
    assert_candidates(index, "sho", "1 4");
    route_index_free(index);
}

TEST(an_index_of_no_routes_finds_none) {
    route_index *index = index_of(NULL, 0);
    assert_candidates(index, "a", "");
    route_index_free(index);
}

TEST(types_are_found_in_tables_knative_filters_and_sql) {
    filter *filters[] = {
        sample_all(sample_path("/a"), sample_compare(FILTER_ATTRIBUTES, "type", "a.1")),
        sample_all(sample_compare(FILTER_PREFIX, "type", "a."), sample_compare(FILTER_EXACT, "type", "a.2")),
        sample_sql("priority > 3 AND type LIKE 'b.%'"),
        sample_sql("type IN ('c', 'd') OR 'e' = TYPE"),
        sample_sql("x = 1 AND (type = 'f' OR type = 'g' AND y = 2)"),
    };
    route_index *index = index_of(filters, COUNT_OF(filters));
    assert_candidates(index, "a.1", "0");
    assert_candidates(index, "a.2", "1");
    assert_candidates(index, "b.x", "2");
    assert_candidates(index, "d", "3");
    assert_candidates(index, "e", "3");
    assert_candidates(index, "g", "4");
    assert_candidates(index, "z", "");
    route_index_free(index);
}

TEST(of_a_thousand_routes_on_distinct_types_only_one_is_looked_at) {
    filter *filters[1000];
    for (size_t i = 0; i < COUNT_OF(filters); i++) {
        char type[32];
        snprintf(type, sizeof type, "com.example.%zu", i);
        filters[i] = sample_glob("type", type);
    }
    route_index *index = index_of(filters, COUNT_OF(filters));
    assert_candidates(index, "com.example.7", "7");
    assert_candidates(index, "com.example.777", "777");
    assert_candidates(index, "com.example.7777", "");
    route_index_free(index);
}

TEST(a_search_goes_on_with_the_type_that_a_handler_set) {
    filter *filters[] = {sample_glob("type", "new"), sample_glob("type", "old"), sample_glob("type", "old"),
                         sample_glob("type", "new")};
    route_index *index = index_of(filters, COUNT_OF(filters));
    arena a = {0};
    error err;
    event ev = sample_event(&a, "type=old");
    assert_int_equal(route_index_match(index, &ev, SLICE("/"), 0), 1);
    assert_true(event_set_string(&ev, SLICE("type"), SLICE("new"), &err));
    assert_int_equal(route_index_match(index, &ev, SLICE("/"), 2), 3);
    assert_int_equal(route_index_match(index, &ev, SLICE("/"), 4), ROUTE_NONE);
    arena_free(&a);
    route_index_free(index);
}

TEST(very_long_types_are_told_apart) {
    char attribute[400] = "type=";
    char *type = memset(attribute + strlen(attribute), 'a', 300);
    filter *filters[2] = {sample_glob("type", type)};
    type[299] = 'b';
    filters[1] = sample_glob("type", type);
    route_index *index = index_of(filters, COUNT_OF(filters));
    arena a = {0};
    event ev = sample_event(&a, attribute);
    assert_int_equal(route_index_match(index, &ev, SLICE("/"), 0), 1);
    arena_free(&a);
    route_index_free(index);
}

#define PICK(seed, array) (array)[random_next(seed) % COUNT_OF(array)]

static const char *const types[] = {"a", "ab", "abc", "b", "ba", "7", "07", "true"};

static void add_random_sql(uint64_t *seed, int depth, buffer *out) {
    static const char *const conditions[] = {
        "type = 'a'",         "'ab' = type",      "type != 'b'",
        "type LIKE 'a%'",     "type LIKE 'b_'",   "type LIKE '_b%'",
        "type NOT LIKE 'a%'", "type IN ('b', 7)", "type IN ('abc', 'ba')",
        "type = 7",           "x = '1'",          "type = 'a' = FALSE",
        "NOT (type = 'b')",   "type = TRUE",
    };
    static const char *const joints[] = {" AND ", " OR ", " XOR "};
    for (uint64_t left = 1 + random_next(seed) % 4; left > 0; left--) {
        if (depth > 0 && random_next(seed) % 4 == 0) {
            buffer_add_char(out, '(');
            add_random_sql(seed, depth - 1, out);
            buffer_add_char(out, ')');
        } else {
            buffer_add_text(out, PICK(seed, conditions));
        }
        if (left > 1) buffer_add_text(out, PICK(seed, joints));
    }
}

static filter *random_filter(uint64_t *seed, int depth) {
    static const char *const globs[] = {"a", "a*", "ab*", "*b", "a*c", "*", "b", "ba"};
    uint64_t kind = random_next(seed) % (depth > 0 ? 7 : 4);
    if (kind == 0) return sample_glob("type", PICK(seed, globs));
    if (kind == 1) return sample_glob("x", "1");
    if (kind == 2) {
        filter_dialect dialect = (filter_dialect)(random_next(seed) % 4);
        return sample_compare(dialect, "type", PICK(seed, types));
    }
    if (kind == 3) {
        buffer text = {0};
        add_random_sql(seed, 2, &text);
        filter *f = sample_sql(buffer_text(&text));
        buffer_free(&text);
        return f;
    }
    filter *first = random_filter(seed, depth - 1);
    if (kind == 4) return sample_not(first);
    return (kind == 5 ? sample_all : sample_any)(first, random_filter(seed, depth - 1));
}

static void assert_same_as_trying_each(const route_index *index, filter **filters, size_t count,
                                       const event *ev) {
    size_t expected = ROUTE_NONE;
    for (size_t from = count; from-- > 0;) {
        if (filter_match(filters[from], ev, SLICE("/"))) expected = from;
        assert_int_equal(route_index_match(index, ev, SLICE("/"), from), expected);
    }
}

TEST(the_index_finds_what_trying_every_route_finds) {
    uint64_t seed = 2;
    arena a = {0};
    error err;
    for (int round = 0; round < 300; round++) {
        filter *filters[12];
        for (size_t i = 0; i < COUNT_OF(filters); i++)
            filters[i] = random_filter(&seed, 2);
        route_index *index = index_of(filters, COUNT_OF(filters));
        for (size_t i = 0; i < 2 * COUNT_OF(types); i++) {
            event ev = sample_event(&a, i % 2 ? "x=1" : "x=2");
            assert_true(event_set_string(&ev, SLICE("type"), slice_of(types[i / 2]), &err));
            assert_same_as_trying_each(index, filters, COUNT_OF(filters), &ev);
        }
        route_index_free(index);
        arena_reset(&a);
    }
    arena_free(&a);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(candidates_come_once_each_in_file_order),
        cmocka_unit_test(an_index_of_no_routes_finds_none),
        cmocka_unit_test(types_are_found_in_tables_knative_filters_and_sql),
        cmocka_unit_test(of_a_thousand_routes_on_distinct_types_only_one_is_looked_at),
        cmocka_unit_test(a_search_goes_on_with_the_type_that_a_handler_set),
        cmocka_unit_test(very_long_types_are_told_apart),
        cmocka_unit_test(the_index_finds_what_trying_every_route_finds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
