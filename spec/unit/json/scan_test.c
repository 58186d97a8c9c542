#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/random.h"
#include "json/notes.h"
#include "json/sample.h"

enum { FENCED_SIZE = 128 * 1024 };

/* Readable memory between two unreadable pages. */
static char *fenced;

static int make_fence(void **state __attribute__((unused))) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *all = mmap(NULL, FENCED_SIZE + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (all == MAP_FAILED) return -1;
    fenced = all + page;
    return mprotect(fenced, FENCED_SIZE, PROT_READ | PROT_WRITE);
}

static void expect_same(bool (*scanner)(slice, unsigned, json_block *), slice text, unsigned depth,
                        const json_block *expected) {
    static json_block blocks[FENCED_SIZE / JSON_BLOCK_SIZE];
    if (scanner(text, depth, blocks) != (expected != NULL))
        fail_msg("a vector scanner %s %.*s", expected ? "refuses" : "accepts", SLICE_ARG(text));
    if (expected) assert_int_equal(memcmp(blocks, expected, json_block_count(text.len) * sizeof *blocks), 0);
}

/* Whether the text is valid, once every scanner has said the same with it against each fence. */
static bool scanners_accept(slice text, unsigned depth) {
    static json_block blocks[FENCED_SIZE / JSON_BLOCK_SIZE];
    text = slice_trim(text);
    assert_true(text.len <= FENCED_SIZE);
    bool valid = false;
    for (int side = 0; side < 2; side++) {
        slice placed = {memcpy(fenced + (side ? FENCED_SIZE - text.len : 0), text.ptr, text.len), text.len};
        size_t end;
        valid = !json_scan_portable(placed, depth, blocks, &end) && end == text.len;
#ifdef __x86_64__
        bool container = valid && (text.ptr[0] == '{' || text.ptr[0] == '[');
        expect_same(json_scan_sse2, placed, depth, container ? blocks : NULL);
        if (json_has_avx2()) expect_same(json_scan_avx2, placed, depth, container ? blocks : NULL);
#endif
    }
    return valid;
}

/* Tries a value at every offset across a block's edge. */
static void expect_everywhere(const char *value, bool valid) {
    buffer text = {0};
    for (int padding = 30; padding < 70; padding++) {
        buffer_clear(&text);
        buffer_printf(&text, "[%*s%s,1%*s]", padding, "", value, padding % 2 * 70, "");
        if (scanners_accept(buffer_slice(&text), 256) != valid) fail_msg("wrong verdict on %s", value);
    }
    buffer_free(&text);
}

TEST(what_the_standard_allows_is_accepted) {
    static const char *const values[] = {"0",
                                         "-0",
                                         "-0.0e-0",
                                         "1E+2",
                                         "1e05",
                                         "100.001",
                                         "1e400",
                                         "true",
                                         "false",
                                         "null",
                                         "\"\"",
                                         "\"\\u0000\\uD800\\/\"",
                                         "\"\\\\\"",
                                         "\"\x7F\xC2\x80\xEF\xBF\xBF\xF0\x90\x80\x80\"",
                                         "{}",
                                         "[ ]",
                                         "{\"\":{\"\":[]}}",
                                         "{\"a\"\t:\r1\n,\"a\":2}"};
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        error err;
        assert_true(json_validate(slice_of(values[i]), 256, &err));
        expect_everywhere(values[i], true);
    }
}

TEST(what_the_standard_forbids_is_refused) {
    static const char *const values[] = {"012",
                                         "-01",
                                         "-",
                                         "+1",
                                         "1.",
                                         ".5",
                                         "-.5",
                                         "1.2.3",
                                         "1..2",
                                         "1e",
                                         "1e+",
                                         "1e1.5",
                                         "1-2",
                                         "--1",
                                         "0x1",
                                         "1 2",
                                         "NaN",
                                         "tru",
                                         "truee",
                                         "True",
                                         "1true",
                                         "nul",
                                         "'a'",
                                         "\"a",
                                         "\"a\"\"b\"",
                                         "\"a\"1",
                                         "1\"a\"",
                                         "\"\\x\"",
                                         "\"\\u12g4\"",
                                         "\"\t\"",
                                         "\\\"",
                                         "\"\x80\"",
                                         "\"\xC0\xAF\"",
                                         "\"\xC3\"",
                                         "\"\xE0\x9F\xBF\"",
                                         "\"\xED\xA0\x80\"",
                                         "\"\xE2\x82\"",
                                         "\"\xF0\x8F\xBF\xBF\"",
                                         "\"\xF4\x90\x80\x80\"",
                                         "\"\xF5\x80\x80\x80\"",
                                         "\"\xC3\xA9\xA9\"",
                                         "\xC3\xA9",
                                         "\f1",
                                         "[1,]",
                                         "[,1]",
                                         "[1,,2]",
                                         "[1:2]",
                                         "[\"a\":2]",
                                         "[}",
                                         "{]",
                                         "{,}",
                                         "{\"a\"}",
                                         "{\"a\":}",
                                         "{\"a\",1}",
                                         "{\"a\":1,}",
                                         "{\"a\":1,2}",
                                         "{\"a\"::1}",
                                         "{\"a\":\"b\":1}",
                                         "{1:2}",
                                         "{[]:1}",
                                         "{[]}",
                                         "{{}}",
                                         "[][]",
                                         "[",
                                         "]",
                                         "1],[2"};
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        error err;
        assert_false(json_validate(slice_of(values[i]), 256, &err));
        expect_everywhere(values[i], false);
    }
}

static void damage(buffer *text, uint64_t *seed) {
    static const char bytes[] = "{}[]:,\"\\ \n\0-+.0019eEtu\x1F\x80\x9F\xA0\xBF\xC2\xE0\xED\xF0\xF4\xFF";
    size_t at = random_next(seed) % text->len;
    uint64_t kind = random_next(seed) % 8;
    if (kind == 0)
        text->len = at + 1;
    else if (kind < 3 && text->len > 1)
        memmove(text->ptr + at, text->ptr + at + 1, --text->len - at);
    else
        text->ptr[at] = bytes[random_next(seed) % (sizeof bytes - 1)];
}

TEST(all_scanners_agree_on_random_text_and_stay_inside_it) {
    uint64_t seed = 1;
    size_t survived = 0, rounds = 6000;
    buffer text = {0};
    for (size_t i = 0; i < rounds; i++) {
        buffer_clear(&text);
        sample_json(&text, &seed);
        assert_true(scanners_accept(buffer_slice(&text), 256));
        scanners_accept(buffer_slice(&text), 1 + i % 4);
        damage(&text, &seed);
        survived += scanners_accept(buffer_slice(&text), 256);
    }
    assert_in_range(survived, rounds / 20, rounds / 2);
    buffer_free(&text);
}

static void expect_fault(const char *text, const char *message) {
    error err;
    assert_false(json_validate(slice_of(text), 3, &err));
    assert_int_equal(err.kind, ERROR_INVALID);
    assert_string_equal(err.message, message);
}

TEST(a_fault_is_told_with_its_cause_and_offset) {
    expect_fault("", "invalid JSON at byte 0: it is empty");
    expect_fault("  [1,]", "invalid JSON at byte 5: expected a value");
    expect_fault("\xEF\xBB\xBF{a:1}", "invalid JSON at byte 4: expected a key in double quotes");
    expect_fault("[01]", "invalid JSON at byte 1: invalid number");
    expect_fault("[\"a\xFF\"]", "invalid JSON at byte 3: invalid UTF-8");
    expect_fault("{\"a\":[1", "invalid JSON at byte 7: the text ends too early");
    expect_fault("{} {}", "invalid JSON at byte 3: unexpected text after the value");
    expect_fault("[[[[]]]]", "invalid JSON at byte 3: nested deeper than the limit of 3");
}

TEST(depth_is_allowed_up_to_the_limit_and_no_further) {
    static char text[2 * (JSON_MAX_DEPTH + 1)];
    memset(text, '[', sizeof text / 2);
    memset(text + sizeof text / 2, ']', sizeof text / 2);
    assert_true(scanners_accept((slice){text + 1, sizeof text - 2}, JSON_MAX_DEPTH));
    assert_false(scanners_accept((slice){text, sizeof text}, JSON_MAX_DEPTH));
    error err;
    assert_false(json_validate((slice){text, sizeof text}, UINT32_MAX, &err));
}

TEST(notes_are_smaller_than_the_text_whatever_it_holds) {
    buffer text = {0};
    buffer_add_char(&text, '[');
    while (text.len < 1000000)
        buffer_add_text(&text, "0,[],");
    buffer_add_text(&text, "0]");
    arena a = {0};
    assert_int_equal(json_count(sample_scan(buffer_text(&text), &a), SIZE_MAX), 400001);
    assert_true(a.held < text.len / 2);
    arena_free(&a);
    buffer_free(&text);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_the_standard_allows_is_accepted),
        cmocka_unit_test(what_the_standard_forbids_is_refused),
        cmocka_unit_test(all_scanners_agree_on_random_text_and_stay_inside_it),
        cmocka_unit_test(a_fault_is_told_with_its_cause_and_offset),
        cmocka_unit_test(depth_is_allowed_up_to_the_limit_and_no_further),
        cmocka_unit_test(notes_are_smaller_than_the_text_whatever_it_holds),
    };
    return cmocka_run_group_tests(tests, make_fence, NULL);
}
