#include "blob/claim.h"

#include "event/data.h"
#include "event/decode.h"
#include "unit.h"

#define HEAD "{\"specversion\":\"1.0\",\"id\":\"a\",\"source\":\"/s\",\"type\":\"t\""
#define REFERENCE SLICE("https://gw.test/blobs/1")
#define SHA256_OF_ABC "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"

static event decode(const char *text, arena *memory) {
    event ev;
    error err;
    assert_true(event_decode_structured(slice_of(text), 16, memory, &ev, &err));
    return ev;
}

TEST(offloading_sets_the_reference_and_the_digest_and_keeps_the_type) {
    for (int keep_data = 0; keep_data < 2; keep_data++) {
        arena memory = {0};
        error err;
        event ev = decode(HEAD ",\"datacontenttype\":\"text/plain\",\"data\":\"abc\"}", &memory);
        assert_true(claim_offloaded(&ev, REFERENCE, keep_data, &err));
        assert_slice(event_text(&ev, SLICE("dataref")), REFERENCE.ptr);
        assert_slice(event_text(&ev, SLICE("datasha256")), SHA256_OF_ABC);
        assert_slice(ev.content_type, "text/plain");
        assert_int_equal(event_has_data(&ev), keep_data);
        assert_true(event_check(&ev, &err));
        arena_free(&memory);
    }
}

TEST(data_without_a_type_is_still_json_when_it_comes_back) {
    arena memory = {0};
    error err;
    event ev = decode(HEAD ",\"data\":{\"a\":1}}", &memory);
    assert_true(claim_offloaded(&ev, REFERENCE, false, &err));
    assert_false(claim_offloaded(&ev, REFERENCE, false, &err));
    assert_true(claim_loaded(&ev, SLICE("{\"a\":1}"), &err));
    assert_true(event_data_is_json(&ev));
    assert_slice(event_text(&ev, SLICE("dataref")), REFERENCE.ptr);
    assert_true(event_check(&ev, &err));
    arena_free(&memory);
}

TEST(a_blob_that_was_altered_by_one_byte_is_not_loaded) {
    arena memory = {0};
    error err;
    event ev = decode(HEAD ",\"dataref\":\"/1\",\"datasha256\":\"" SHA256_OF_ABC "\"}", &memory);
    assert_false(claim_loaded(&ev, SLICE("abd"), &err));
    assert_contains(err.message, "datasha256");
    assert_false(event_has_data(&ev));
    assert_true(claim_loaded(&ev, SLICE("abc"), &err));
    arena_free(&memory);
}

TEST(a_blob_must_equal_data_that_is_already_there) {
    arena memory = {0};
    error err;
    event ev = decode(HEAD ",\"dataref\":\"/1\",\"data\":[1]}", &memory);
    assert_false(claim_loaded(&ev, SLICE("[2]"), &err));
    assert_contains(err.message, "differs");
    assert_true(claim_loaded(&ev, SLICE("[1]"), &err));
    arena_free(&memory);
}

TEST(offloading_data_that_was_changed_replaces_its_stale_reference) {
    arena memory = {0};
    error err;
    event ev = decode(HEAD ",\"dataref\":\"/1\",\"data\":[1]}", &memory);
    assert_true(event_set_json(&ev, SLICE("[2]"), &err));
    assert_false(event_check(&ev, &err));
    assert_true(claim_offloaded(&ev, REFERENCE, true, &err));
    assert_true(event_check(&ev, &err));
    arena_free(&memory);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(offloading_sets_the_reference_and_the_digest_and_keeps_the_type),
        cmocka_unit_test(data_without_a_type_is_still_json_when_it_comes_back),
        cmocka_unit_test(a_blob_that_was_altered_by_one_byte_is_not_loaded),
        cmocka_unit_test(a_blob_must_equal_data_that_is_already_there),
        cmocka_unit_test(offloading_data_that_was_changed_replaces_its_stale_reference),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
