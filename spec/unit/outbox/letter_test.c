#include "outbox/letter.h"

#include <stdio.h>

#include "unit.h"

static error failure;

static void annotate(event *ev, const letter_cause *cause) {
    buffer notes = {0};
    letter_write_notes(&notes, ev, SLICE("orders"), cause);
    assert_true(letter_annotate(ev, buffer_slice(&notes), &failure));
    buffer_free(&notes);
}

TEST(a_receiver_sets_nothing_that_is_reserved_invalid_or_there_already) {
    arena memory = {0};
    event ev;
    event_init(&ev, &memory);
    assert_true(event_set_string(&ev, SLICE("region"), SLICE("eu"), &failure));
    const char *names[] = {"id",       "subject",  "data",   "dataref", "knativex",
                           "weirsink", "error-id", "region", "reason",  "reason"};
    header proposed[COUNT_OF(names)];
    for (size_t i = 0; i < COUNT_OF(names); i++)
        proposed[i] =
            (header){slice_of(names[i]), i + 1 < COUNT_OF(names) ? SLICE("K\xF6ln \"\n") : SLICE("second")};
    size_t skipped = 0;
    annotate(&ev, &(letter_cause){.detail = SLICE("no"),
                                  .attempts = 3,
                                  .extensions = {proposed, COUNT_OF(names)},
                                  .skipped = &skipped});

    assert_int_equal(skipped, COUNT_OF(names) - 1);
    assert_slice(event_text(&ev, SLICE("reason")), "Köln \"\n");
    assert_slice(event_text(&ev, SLICE("region")), "eu");
    assert_slice(event_text(&ev, SLICE("weirsink")), "orders");
    assert_slice(event_text(&ev, SLICE("knativeerrordata")), "bm8=");
    assert_int_equal(event_find(&ev, SLICE("knativeerrorcode"))->integer, 500);
    assert_int_equal(event_find(&ev, SLICE("weirattempts"))->integer, 3);
    assert_null(event_find(&ev, SLICE("subject")));
    arena_free(&memory);
}

TEST(at_most_32_values_are_taken_each_cut_between_characters) {
    buffer value = {0};
    for (int i = 0; i < 400; i++)
        buffer_add_text(&value, "€");
    char names[40][8];
    header proposed[40];
    for (int i = 0; i < 40; i++) {
        snprintf(names[i], sizeof names[i], "x%d", i);
        proposed[i] = (header){slice_of(names[i]), buffer_slice(&value)};
    }
    arena memory = {0};
    event ev;
    event_init(&ev, &memory);
    annotate(&ev, &(letter_cause){.extensions = {proposed, 40}});
    assert_true(slice_equal(event_text(&ev, SLICE("x31")), slice_take(buffer_slice(&value), 1023)));
    assert_null(event_find(&ev, SLICE("x32")));
    arena_free(&memory);
    buffer_free(&value);
}

TEST(a_packed_letter_comes_back_whole_or_not_at_all) {
    queue *q = queue_open(&(queue_options){.kind = "memory"}, &failure);
    queue_letter letter = {.entry = {.destination = queue_destination_named(q, SLICE("orders")),
                                     .body = SLICE("body"),
                                     .key = SLICE("k")},
                           .notes = SLICE("{}"),
                           .event_id = SLICE("a"),
                           .status = 409,
                           .attempts = 2};
    buffer packed = {0};
    letter_pack(&packed, &letter);
    queue_letter back;
    for (size_t len = 0; len < packed.len; len++)
        assert_false(letter_unpack(slice_take(buffer_slice(&packed), len), q, &back));
    assert_true(letter_unpack(buffer_slice(&packed), q, &back));
    assert_ptr_equal(back.entry.destination, letter.entry.destination);
    assert_slice(back.entry.body, "body");
    assert_slice(back.entry.key, "k");
    assert_slice(back.event_id, "a");
    assert_int_equal(back.status, 409);
    assert_int_equal(back.attempts, 2);
    buffer_free(&packed);
    queue_close(q);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_receiver_sets_nothing_that_is_reserved_invalid_or_there_already),
        cmocka_unit_test(at_most_32_values_are_taken_each_cut_between_characters),
        cmocka_unit_test(a_packed_letter_comes_back_whole_or_not_at_all),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
