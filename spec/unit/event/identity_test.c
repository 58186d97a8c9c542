#include "event/fixture.h"
#include "event/identity.h"

TEST(random_ids_are_version_4_and_do_not_repeat) {
    uuid_source source = {0};
    char ids[200][UUID_SIZE];
    for (size_t i = 0; i < COUNT_OF(ids); i++) {
        assert_true(uuid_random(&source, ids[i], &failure));
        assert_true(strlen(ids[i]) == 36 && ids[i][14] == '4' && strchr("89ab", ids[i][19]));
        for (size_t j = 0; j < i; j++)
            assert_string_not_equal(ids[i], ids[j]);
    }
}

/* The expected values come from sha256sum. */
TEST(a_childs_id_never_changes) {
    event parent = from_json("{" MEMBERS "}");
    char id[UUID_SIZE];
    assert_true(event_child_id(&parent, SLICE("line"), (child_key){.position = 1}, id, &failure));
    assert_string_equal(id, "d44a79c0-82e8-86dd-8c59-cf80c35748aa");
    assert_true(event_child_id(&parent, SLICE("line"), (child_key){.key = SLICE("1")}, id, &failure));
    assert_string_equal(id, "207c747d-2de6-8fec-8ff3-bbe991c1a0f5");
}

TEST(a_child_inherits_only_what_ties_it_to_its_parent) {
    event parent =
        from_json("{" MEMBERS ",\"subject\":\"x\",\"partitionkey\":7,\"traceparent\":\"p\",\"data\":1}");
    event child;
    event_init(&child, &memory);
    assert_true(event_set_string(&child, SLICE("type"), SLICE("line"), &failure));
    assert_true(event_set_string(&child, SLICE("traceparent"), SLICE("own"), &failure));
    assert_true(event_inherit(&child, &parent, (child_key){.position = 1}, &failure));
    assert_string_equal(json_of(&child), "{\"specversion\":\"1.0\",\"type\":\"line\",\"traceparent\":\"own\","
                                         "\"id\":\"d44a79c0-82e8-86dd-8c59-cf80c35748aa\",\"source\":\"/s\","
                                         "\"partitionkey\":7,\"correlationid\":\"a\",\"causationid\":\"a\"}");
    event grandchild;
    event_init(&grandchild, &memory);
    assert_true(event_inherit(&grandchild, &child, (child_key){.position = 1}, &failure));
    assert_slice(event_text(&grandchild, SLICE("correlationid")), "a");
    assert_true(slice_equal(event_text(&grandchild, SLICE("causationid")), child.id));
}

TEST(a_key_splits_into_the_parts_it_was_made_of) {
    event ev = from_json("{" MEMBERS ",\"a\":\"x,\\\\\",\"b\":7,\"c\":\"\"}");
    const slice names[] = {SLICE("a"), SLICE("b"), SLICE("c"), SLICE("absent")};
    buffer key = fixture_buffer();
    assert_false(event_key(&ev, names, 4, &key));
    assert_true(event_key(&ev, names, 3, &key));
    slice rest = buffer_slice(&key);
    assert_slice(rest, "x\\,\\\\,7,");
    for (size_t i = 0; i < 3; i++) {
        buffer part = fixture_buffer();
        assert_int_equal(event_key_cut(&rest, &part), i < 2);
        assert_true(slice_equal(buffer_slice(&part), event_text(&ev, names[i])));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_ids_are_version_4_and_do_not_repeat),
        cmocka_unit_test(a_childs_id_never_changes),
        cmocka_unit_test(a_child_inherits_only_what_ties_it_to_its_parent),
        cmocka_unit_test(a_key_splits_into_the_parts_it_was_made_of),
    };
    return cmocka_run_group_tests(tests, NULL, fixture_end);
}
