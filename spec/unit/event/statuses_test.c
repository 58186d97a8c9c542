#include "event/fixture.h"
#include "event/statuses.h"

TEST(the_body_has_an_entry_for_each_member) {
    const event_status statuses[] = {{SLICE("a\""), SLICE("/s"), 200},
                                     {.status = 503, .error = SLICE("no\xFF"), .retry_after = 3}};
    buffer out = fixture_buffer();
    statuses_write(&out, statuses, 2, SLICE("[{}]"));
    assert_string_equal(
        buffer_text(&out),
        "{\"statuses\":[{\"index\":0,\"id\":\"a\\\"\",\"source\":\"/s\",\"status\":200},"
        "{\"index\":1,\"status\":503,\"error\":\"no\\ufffd\",\"retry_after\":3}],\"replies\":[{}]}");
    buffer_clear(&out);
    statuses_write(&out, NULL, 0, SLICE("[]"));
    assert_string_equal(buffer_text(&out), "{\"statuses\":[]}");
}

/* What these entries mean for a, b, b from another source, and c. */
static const char *match(const char *entries) {
    event_status members[] = {{SLICE("a"), SLICE("/s")},
                              {SLICE("b"), SLICE("/t")},
                              {SLICE("b"), SLICE("/s")},
                              {SLICE("c"), SLICE("/s")}};
    buffer text = fixture_buffer(), out = fixture_buffer();
    buffer_printf(&text, "{\"statuses\":[%s]}", entries);
    statuses_body body;
    assert_true(statuses_open(buffer_slice(&text), 8, &memory, &body, &failure));
    assert_true(statuses_match(&body, members, COUNT_OF(members), &memory, &failure));
    for (size_t i = 0; i < COUNT_OF(members); i++) {
        buffer_printf(&out, "%s%d%.*s", i ? " " : "", members[i].status, SLICE_ARG(members[i].error));
        if (members[i].retry_after) buffer_printf(&out, "+%u", members[i].retry_after);
    }
    return buffer_text(&out);
}

TEST(entries_match_by_index_or_else_by_id_and_source) {
    assert_string_equal(
        match(
            "{\"index\":2,\"status\":400,\"error\":\"b\\u0061d\"},{\"index\":0,\"status\":429,\"retry_after\":1.5}"),
        "429+2 0 400bad 0");
    assert_string_equal(
        match("{\"id\":\"c\",\"status\":202},{\"id\":\"b\",\"source\":\"/t\",\"status\":500}"),
        "0 500 0 202");
}

TEST(a_member_whose_entry_is_in_doubt_gets_no_status) {
    assert_string_equal(
        match("{\"id\":\"b\",\"status\":202},{\"id\":\"a\",\"source\":\"/x\",\"status\":202}"), "0 0 0 0");
    assert_string_equal(
        match("{\"index\":0,\"status\":202},{\"id\":\"a\",\"status\":400},{\"index\":0,\"status\":202}"),
        "0 0 0 0");
    assert_string_equal(
        match("7,{\"index\":4,\"status\":202},{\"index\":0.5,\"status\":202},{\"index\":1,\"status\":2}"),
        "0 0 0 0");
}

TEST(a_receiver_that_counts_from_one_does_not_settle_the_wrong_member) {
    assert_string_equal(
        match("{\"index\":1,\"id\":\"a\",\"status\":202},{\"index\":4,\"id\":\"c\",\"status\":400}"),
        "202 0 0 400");
    assert_string_equal(match("{\"index\":3,\"id\":\"b\",\"status\":202}"), "0 0 0 0");
    assert_string_equal(match("{\"index\":3,\"id\":\"the receiver's own\",\"status\":202}"), "0 0 0 202");
}

TEST(a_body_without_a_statuses_array_is_not_readable) {
    const char *bodies[] = {"", "ok", "[]", "{\"statuses\":{}}"};
    statuses_body body;
    for (size_t i = 0; i < COUNT_OF(bodies); i++)
        assert_false(statuses_open(slice_of(bodies[i]), 8, &memory, &body, &failure));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_body_has_an_entry_for_each_member),
        cmocka_unit_test(entries_match_by_index_or_else_by_id_and_source),
        cmocka_unit_test(a_member_whose_entry_is_in_doubt_gets_no_status),
        cmocka_unit_test(a_receiver_that_counts_from_one_does_not_settle_the_wrong_member),
        cmocka_unit_test(a_body_without_a_statuses_array_is_not_readable),
    };
    return cmocka_run_group_tests(tests, NULL, fixture_end);
}
