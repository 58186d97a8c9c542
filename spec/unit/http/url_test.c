#include "http/fields.h"
#include "http/url.h"
#include "unit.h"

static http_url parsed(const char *text) {
    http_url url;
    error err;
    if (!url_parse(slice_of(text), &url, &err)) fail_msg("%s: %s", text, err.message);
    return url;
}

TEST(a_url_is_taken_apart_and_its_copy_stands_alone) {
    http_url original = parsed(" HTTPS://me:p%40ss@Example.TEST:8443/a b/%2F\xc3\xa9?x=1&y#part\n"), url;
    error err;
    assert_true(url_copy(&original, &url, &err));
    url_free(&original);
    assert_true(url.secure);
    assert_int_equal(url.port, 8443);
    assert_string_equal(url.host.ptr, "example.test");
    assert_slice(url.authority, "example.test:8443");
    assert_slice(url.origin, "https://example.test:8443");
    assert_slice(url.query, "x=1&y");
    assert_slice(url.target, "/a%20b/%2F%C3%A9?x=1&y");
    assert_slice(url.plain, "https://example.test:8443/a%20b/%2F%C3%A9");
    assert_slice(url.authorization, "Basic bWU6cEBzcw==");
    url_free(&url);
}

TEST(default_ports_are_left_out_and_ipv6_keeps_its_brackets) {
    static const char *const cases[][3] = {
        {"http://a:80", "http://a/", "a"},
        {"https://a:443?q", "https://a/?q", "a"},
        {"https://a:80/", "https://a:80/", "a"},
        {"http://[::1]:81/x", "http://[::1]:81/x", "::1"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        http_url url = parsed(cases[i][0]);
        assert_slice(url.text, cases[i][1]);
        assert_slice(url.host, cases[i][2]);
        url_free(&url);
    }
}

TEST(a_bad_url_is_explained_without_its_password) {
    static const char *const cases[][2] = {
        {"", "must start with"},
        {"ftp://me:hunter2@a/", "must start with"},
        {"http://me:hunter2@/", "no host"},
        {"http://me:hunter2/x@a/", "port"},
        {"http://a:0", "port"},
        {"http://a:65536", "port"},
        {"http://[::1", "IPv6"},
        {"http://[hunter2]/", "IPv6"},
        {"http://[::1]x", "port"},
        {"http://a b/", "host"},
        {"http://a/\r\nx: y", "control"},
        {"http://a\\@b/", "backslash"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        http_url url;
        error err;
        assert_false(url_parse(slice_of(cases[i][0]), &url, &err));
        assert_contains(err.message, cases[i][1]);
        assert_null(strstr(err.message, "hunter2"));
    }
}

TEST(a_path_and_query_are_added_under_the_base) {
    static const char *const cases[][4] = {
        {"http://a", "", "", "/"},
        {"http://a/v1", "", "", "/v1"},
        {"http://a/v1", "users", "", "/v1/users"},
        {"http://a/v1/", "/users/", "", "/v1/users/"},
        {"http://a/v1?k=1", "/a b?p=../2", "q=3", "/v1/a%20b?k=1&p=../2&q=3"},
        {"http://a", "@b/..c/d../...", "", "/@b/..c/d../..."},
        {"http://a", "group%2Fproject", "", "/group%2Fproject"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        http_url base = parsed(cases[i][0]);
        buffer target = {0};
        error err;
        assert_true(url_join(&base, slice_of(cases[i][1]), slice_of(cases[i][2]), &target, &err));
        assert_slice(buffer_slice(&target), cases[i][3]);
        buffer_free(&target);
        url_free(&base);
    }
}

TEST(a_path_cannot_leave_its_base) {
    static const char *const paths[] = {
        "..",   "/../x",    "a/./b", "%2e%2E/x", ".%2e", "..%2fx", "%252e%252e/x", "..;a/x", "..?q",
        "//b/", "http://b", "a\\b",  "a%5cb",    "a#b",  "a\r\nb", "a%00",         "a?b\nc",
    };
    http_url base = parsed("http://a/v1");
    buffer target = {0};
    error err;
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        if (url_join(&base, slice_of(paths[i]), (slice){0}, &target, &err)) fail_msg("took %s", paths[i]);
    }
    assert_false(url_join(&base, SLICE("a"), SLICE("b\r\n"), &target, &err));
    assert_int_equal(target.len, 0);
    url_free(&base);
}

TEST(only_what_is_really_below_a_base_is_under_it) {
    static const char *const cases[][2] = {
        {"https://gw.test/blobs/large/k", "k"},
        {"HTTPS://GW.test:443/%62lobs/large/a/b?sig=1", "a/b"},
        {"https://gw.test/blobs/large"},
        {"https://gw.test/blobs/large/"},
        {"https://gw.test/blobs/larger/k"},
        {"https://gw.test/blobs%2Flarge/k"},
        {"https://gw.test/blobs/large/../k"},
        {"https://gw.test/blobs/large/%2e%2e/k"},
        {"https://gw.test/blobs/large//k"},
        {"https://user@gw.test/blobs/large/k"},
        {"https://gw.test@other.test/blobs/large/k"},
        {"https://gw.test.other.test/blobs/large/k"},
        {"https://gw.test:444/blobs/large/k"},
        {"http://gw.test/blobs/large/k"},
    };
    http_url base = parsed("https://gw.test/blobs/large");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        http_url url = parsed(cases[i][0]);
        slice rest = {0};
        if (url_is_under(&base, &url, &rest) != (cases[i][1] != NULL)) fail_msg("wrong for %s", cases[i][0]);
        if (cases[i][1]) assert_slice(rest, cases[i][1]);
        url_free(&url);
    }
    url_free(&base);
}

TEST(query_pairs_survive_a_round_trip) {
    buffer query = {0}, value = {0};
    url_query_add(&query, SLICE("a b"), SLICE("1+1=2&%"));
    buffer_add_text(&query, "&&flag&c+d=e+f%");
    assert_true(url_query_find(buffer_slice(&query), SLICE("a b"), &value));
    assert_true(url_query_find(buffer_slice(&query), SLICE("flag"), &value));
    assert_true(url_query_find(buffer_slice(&query), SLICE("c d"), &value));
    assert_false(url_query_find(buffer_slice(&query), SLICE("a"), &value));
    assert_slice(buffer_slice(&value), "1+1=2&%e f%");
    buffer_free(&query);
    buffer_free(&value);
}

TEST(retry_after_is_seconds_or_a_date) {
    static const struct {
        const char *value;
        int64_t wait_ms;
    } cases[] = {
        {" 3 ", 3000},
        {"0", 0},
        {"99999999999999999999999", UINT32_MAX * INT64_C(1000)},
        {"Sun, 06 Nov 1994 08:49:37 GMT", 7000},
        {"Sunday, 06-Nov-94 08:49:37 GMT", 7000},
        {"Sun Nov  6 08:49:37 1994", 7000},
        {"Sat, 05 Nov 1994 08:49:37 GMT", 0},
        {"", -1},
        {"-1", -1},
        {"soon", -1},
        {"Sun, 06 Nov 1994 08:49:37 CET", -1},
        {"Sun, 06 Nov 1994 25:49:37 GMT", -1},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int64_t wait_ms = -1;
        bool understood = http_parse_retry_after(slice_of(cases[i].value), INT64_C(784111770000), &wait_ms);
        assert_int_equal(understood, cases[i].wait_ms >= 0);
        assert_int_equal(wait_ms, cases[i].wait_ms);
    }
}

TEST(standard_and_reserved_header_names_are_known_in_any_case) {
    assert_true(http_header_is_standard(SLICE("ETag")));
    assert_true(http_header_is_standard(SLICE("content-type")));
    assert_true(http_header_is_standard(SLICE("connection")));
    assert_false(http_header_is_standard(SLICE("reason")));
    assert_false(http_header_is_standard(SLICE("")));
    assert_true(http_header_is_reserved(SLICE("Content-Length")));
    assert_false(http_header_is_reserved(SLICE("content-type")));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_url_is_taken_apart_and_its_copy_stands_alone),
        cmocka_unit_test(default_ports_are_left_out_and_ipv6_keeps_its_brackets),
        cmocka_unit_test(a_bad_url_is_explained_without_its_password),
        cmocka_unit_test(a_path_and_query_are_added_under_the_base),
        cmocka_unit_test(a_path_cannot_leave_its_base),
        cmocka_unit_test(only_what_is_really_below_a_base_is_under_it),
        cmocka_unit_test(query_pairs_survive_a_round_trip),
        cmocka_unit_test(retry_after_is_seconds_or_a_date),
        cmocka_unit_test(standard_and_reserved_header_names_are_known_in_any_case),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
