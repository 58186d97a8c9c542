/* Encodings, UTF-8, headers and digests. */
#include "unit.h"

#include "base/digest.h"
#include "base/encoding.h"
#include "base/header.h"
#include "base/random.h"
#include "base/utf8.h"

static void assert_writes(void (*write)(buffer *, slice), slice input, const char *expected) {
    buffer out = {0};
    write(&out, input);
    assert_slice(buffer_slice(&out), expected);
    buffer_free(&out);
}

/* NULL expects a refusal, which must leave the buffer as it was. */
static void assert_reads(bool (*read)(buffer *, slice), const char *input, const char *expected) {
    buffer out = {0};
    buffer_add_char(&out, '>');
    assert_int_equal(read(&out, slice_of(input)), expected != NULL);
    assert_slice(slice_skip(buffer_slice(&out), 1), expected ? expected : "");
    buffer_free(&out);
}

static void percent_encode_path(buffer *out, slice bytes) {
    percent_encode(out, bytes, "/");
}

TEST(base64_gives_the_values_of_rfc_4648) {
    const char *texts[] = {"", "Zg==", "Zm8=", "Zm9v", "Zm9vYg==", "Zm9vYmE=", "Zm9vYmFy"};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_writes(base64_encode, (slice){"foobar", i}, texts[i]);
}

TEST(base64_is_read_in_either_alphabet_however_it_is_laid_out) {
    assert_reads(base64_decode, "+/+/", "\xfb\xff\xbf");
    assert_reads(base64_decode, "-_-_", "\xfb\xff\xbf");
    assert_reads(base64_decode, "Zm9vYg", "foob");
    assert_reads(base64_decode, " Zm9v\r\nYg= =\n", "foob");
}

TEST(what_is_not_base64_or_hex_is_refused) {
    const char *wrong[] = {"Z", "Z===", "=", "Zm9v=", "Zm8==", "Zg==Zg==", "Zm9!", "Zm\xc3\xa9"};
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_reads(base64_decode, wrong[i], NULL);
    assert_reads(hex_decode, "4aFf", "J\xff");
    assert_reads(hex_decode, "4a4", NULL);
    assert_reads(hex_decode, "4a4g", NULL);
}

TEST(percent_encoding_is_undone_once) {
    assert_writes(percent_encode_path, SLICE("aZ0-._~/ %?\0\xff"), "aZ0-._~/%20%25%3F%00%FF");
    assert_writes(percent_decode, SLICE("%2541+%c3%B6"), "%41+\xc3\xb6");
    assert_writes(percent_decode, SLICE("100% %g1 %4"), "100% %g1 %4");
}

TEST(any_bytes_come_back_from_each_encoding) {
    uint64_t seed = 4;
    for (size_t len = 0; len < 200; len++) {
        char bytes[200];
        for (size_t i = 0; i < len; i++)
            bytes[i] = (char)random_next(&seed);
        buffer hex = {0}, percent = {0}, base64 = {0};
        base64_encode(&base64, (slice){bytes, len});
        hex_encode(&hex, (slice){bytes, len});
        percent_encode(&percent, (slice){bytes, len}, "");

        buffer back = {0};
        assert_true(base64_decode(&back, buffer_slice(&base64)) && hex_decode(&back, buffer_slice(&hex)));
        percent_decode(&back, buffer_slice(&percent));
        assert_int_equal(back.len, 3 * len);
        for (size_t i = 0; i < 3; i++)
            assert_memory_equal(back.ptr + i * len, bytes, len);
        buffer *all[] = {&hex, &percent, &base64, &back};
        for (size_t i = 0; i < COUNT_OF(all); i++)
            buffer_free(all[i]);
    }
}

TEST(every_character_but_the_surrogates_comes_back_from_utf8) {
    for (uint32_t c = 0; c <= 0x10FFFF; c++) {
        char bytes[4];
        uint32_t back = c;
        size_t len = utf8_encode(c, bytes);
        size_t expected = c >= 0xD800 && c <= 0xDFFF ? 0 : len;
        if (utf8_decode((slice){bytes, len}, &back) != expected || back != c) fail_msg("U+%04X", c);
    }
}

TEST(invalid_utf8_is_found_at_any_offset) {
    const char *wrong[] = {"\x80",     "\xc0\xa0",         "\xe0\x9f\xbf",     "\xed\xa0\x80", "\xe2\x82",
                           "\xc3\x28", "\xf0\x8f\xbf\xbf", "\xf4\x90\x80\x80", "\xff"};
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        for (size_t at = 0; at < 20; at++) {
            char text[24];
            memset(text, 'a', sizeof text);
            assert_true(utf8_valid((slice){text, sizeof text}));
            memcpy(text + at, wrong[i], slice_of(wrong[i]).len);
            assert_false(utf8_valid((slice){text, sizeof text}));
            assert_false(utf8_valid((slice){text, at + strlen(wrong[i])}));
        }
    }
}

TEST(a_cut_leaves_no_half_character) {
    const size_t kept[] = {0, 1, 1, 3, 3, 3, 3, 7, 7};
    for (size_t max = 0; max < COUNT_OF(kept); max++)
        assert_int_equal(utf8_cut(SLICE("aé😀"), max).len, kept[max]);
}

TEST(a_strangers_bytes_become_plain_text) {
    slice bytes = SLICE("é\"\\\n\r\0\x1b\x7f\xff\xc2\x9b\xe2\x80\xa8");
    assert_writes(utf8_add_printable, bytes, "é\"\\\\n\\x0d\\x00\\x1b\\x7f\\xff\\u009b\\u2028");
    assert_writes(utf8_add_quoted, bytes,
                  "\"é\\\"\\\\\\n\\u000d\\u0000\\u001b\\u007f\\ufffd\\u009b\\u2028\"");
}

TEST(no_header_can_end_its_line) {
    assert_true(header_name_valid(SLICE("X-a_1.~")) && header_value_valid(SLICE("a\tb \xff")));
    const slice names[] = {SLICE(""), SLICE("a b"), SLICE("a:"), SLICE("a\0"), SLICE("é")};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_false(header_name_valid(names[i]));
    const slice values[] = {SLICE("a\r"), SLICE("a\n"), SLICE("a\0"), SLICE("a\x7f")};
    for (size_t i = 0; i < COUNT_OF(values); i++)
        assert_false(header_value_valid(values[i]));
}

TEST(digests_give_the_published_values) {
    digest d;
    assert_true(digest_sha256((slice[]){SLICE("a"), {0}, SLICE("bc")}, 3, &d));
    assert_writes(hex_encode, digest_slice(&d),
                  "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");

    digest_algorithm algorithm;
    assert_false(digest_algorithm_named(SLICE("md5"), &algorithm));
    assert_true(digest_algorithm_named(SLICE("SHA1"), &algorithm));
    const slice parts[] = {SLICE("what do ya want "), SLICE("for nothing?")};
    assert_true(digest_hmac(algorithm, SLICE("Jefe"), parts, 2, &d));
    assert_writes(hex_encode, digest_slice(&d), "effcdf6ae5eb2fa2d27416d5f184df9c259a7c79");

    assert_true(digest_hmac(DIGEST_SHA256, (slice){0}, NULL, 0, &d));
    assert_writes(hex_encode, digest_slice(&d),
                  "b613679a0814d9ec772f95d778c35fc5ff1697c493715653c6c712144292c5ad");
    assert_true(digest_equal(digest_slice(&d), digest_slice(&d)));
    assert_false(digest_equal(SLICE("ab"), SLICE("a")) || digest_equal(SLICE("ab"), SLICE("ac")));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(base64_gives_the_values_of_rfc_4648),
        cmocka_unit_test(base64_is_read_in_either_alphabet_however_it_is_laid_out),
        cmocka_unit_test(what_is_not_base64_or_hex_is_refused),
        cmocka_unit_test(percent_encoding_is_undone_once),
        cmocka_unit_test(any_bytes_come_back_from_each_encoding),
        cmocka_unit_test(every_character_but_the_surrogates_comes_back_from_utf8),
        cmocka_unit_test(invalid_utf8_is_found_at_any_offset),
        cmocka_unit_test(a_cut_leaves_no_half_character),
        cmocka_unit_test(a_strangers_bytes_become_plain_text),
        cmocka_unit_test(no_header_can_end_its_line),
        cmocka_unit_test(digests_give_the_published_values),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
