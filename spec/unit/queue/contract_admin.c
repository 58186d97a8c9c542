/* What an operator does. */
#include "contract.h"

static void list_name(void *text, const queue_stats *stats) {
    buffer_printf(text, "%s ", queue_destination_name(stats->destination).ptr);
}

RIG_TEST(stats_list_what_is_declared_or_holds_anything_by_name) {
    queue_destination_named(r->q, SLICE("unused"));
    rig_append(r, queue_destination_named(r->q, SLICE("Old")), "1");
    error err;
    assert_true(queue_visit_stats(r->q, list_name, &r->text, &err));
    assert_string_equal(buffer_text(&r->text), "Old a b ");
}

RIG_TEST(stats_give_the_age_of_the_oldest_entry) {
    assert_int_equal(rig_stats(r, r->a).oldest_ms, 0);
    const char *entries[] = {"1", "k:2", "3"};
    int64_t committed_ms[3];
    for (size_t i = 0; i < 3; i++) {
        committed_ms[i] = rig_now(r);
        rig_append(r, r->a, entries[i]);
        rig_pass(r, TICK);
    }
    rig_restart(r);
    for (size_t i = 0; i < 3; i++) {
        assert_int_equal(rig_stats(r, r->a).oldest_ms, committed_ms[i]);
        rig_deliver(r, rig_fetch_with(r, (queue_fetch){r->a, .max_count = 1}));
    }
}

RIG_TEST(a_pause_lasts_across_a_restart_and_stops_ageing) {
    error err;
    rig_append(r, r->a, "1");
    assert_true(queue_set_paused(r->q, r->a, true, &err));
    rig_pass(r, TICK);
    rig_restart(r);
    rig_pass(r, TICK);
    assert_true(rig_stats(r, r->a).paused);
    assert_null(rig_fetch(r, r->a));
    assert_true(queue_set_paused(r->q, r->a, false, &err));
    assert_null(rig_fetch_with(r, (queue_fetch){r->a, .since_at_most_ms = rig_now(r) - TICK}));
    assert_int_equal(rig_fetch(r, r->a)->since_ms, rig_now(r));
}

static void describe_waiting(void *text, const queue_waiting *waiting) {
    buffer_printf(text, "%.*s%s%s%.*s ", SLICE_ARG(waiting->entry.body), waiting->fetched ? "(out)" : "",
                  waiting->behind_key ? "(behind)" : "", SLICE_ARG(waiting->reason));
}

static const char *peek(rig *r, size_t max_count) {
    buffer_clear(&r->text);
    error err;
    assert_true(queue_peek(r->q, r->a, max_count, describe_waiting, &r->text, &err));
    return buffer_text(&r->text);
}

RIG_TEST(a_peek_shows_the_oldest_entries_and_why_they_wait) {
    rig_append(r, r->a, "0 1 2 k:3 k:4 5");
    queue_item *items = rig_fetch_with(r, (queue_fetch){r->a, .max_count = 4});
    rig_settle(r, items->next->next, (queue_settlement){.verdict = QUEUE_RETRY, .reason = SLICE("(503)")});
    rig_settle(r, items, (queue_settlement){.verdict = QUEUE_DELIVERED});
    assert_string_equal(peek(r, 100), "1(out) 2(503) k:3(out) k:4(behind) 5 ");
    rig_restart(r);
    assert_string_equal(peek(r, 3), "1 2(503) k:3 ");
}

RIG_TEST(long_backlogs_are_peeked_at_moved_and_purged_whole) {
    rig_append_many(r, (queue_entry){.destination = r->a}, 0, 1500, 8);
    rig_append_many(r, (queue_entry){.destination = r->a, .key = SLICE("k")}, 1500, 700, 8);
    rig_append_many(r, (queue_entry){.destination = r->a}, 2200, 300, 8);
    rig_restart(r);
    uint64_t count;
    error err;
    assert_true(queue_move(r->q, r->a, r->b, &count, &err));
    assert_int_equal(count, 2500);
    rig_restart(r);
    assert_int_equal(rig_count_in_order(r, r->b), 2500);
    assert_true(queue_purge(r->q, r->b, &count, &err));
    assert_int_equal(count, 2500);
    assert_int_equal(rig_stats(r, r->b).bytes, 0);
}

RIG_TEST(a_move_takes_the_backlog_and_letters_but_not_what_is_fetched) {
    rig_append(r, r->b, "dead out late 1 k:2 k:3");
    queue_item *items = rig_fetch_with(r, (queue_fetch){r->b, .max_count = 3});
    queue_item *out = items->next;
    rig_settle(r, out->next, (queue_settlement){.verdict = QUEUE_RETRY, .delay_ms = 1000 * TICK});
    rig_bury(r, items, 400);
    rig_declare(r, (queue_settings){.max_bytes = 1});
    rig_append(r, r->a, "0");

    uint64_t count;
    error err;
    assert_false(queue_move(r->q, r->b, r->b, &count, &err));
    assert_true(queue_move(r->q, r->b, r->a, &count, &err));
    assert_int_equal(count, 4);
    queue_stats from = rig_stats(r, r->b);
    assert_true(from.backlog == 1 && from.bytes == 3 && from.fetched == 1 && from.dead == 0 &&
                from.dropped == 0);
    /* On JetStream a moved letter has a new id. */
    assert_true(
        queue_replay_letters(r->q, (uint64_t[]){queue_traits_of(r->q).shared ? 2 : 1}, 1, &count, &err));
    assert_string_equal(rig_drain(r, r->a), "0 late 1 k:2 dead k:3");
}

RIG_TEST(a_purge_drops_the_backlog_but_not_letters_or_what_is_fetched) {
    rig_append(r, r->a, "dead k:out 1 k:2 j:3");
    queue_item *items = rig_fetch_with(r, (queue_fetch){r->a, .max_count = 2});
    queue_item *out = items->next;
    rig_bury(r, items, 400);
    uint64_t count;
    error err;
    assert_true(queue_purge(r->q, r->a, &count, &err));
    assert_int_equal(count, 3);
    rig_deliver(r, out);
    queue_stats stats = rig_stats(r, r->a);
    assert_true(stats.backlog == 0 && stats.dropped == 3 && stats.dead == 1 && stats.delivered == 1);
    assert_null(rig_fetch(r, r->a));
}

/* ---- Letters ---- */

static bool describe_letter(void *text, const queue_stored_letter *stored) {
    buffer_printf(text, "%d=%.*s ", (int)stored->id, SLICE_ARG(stored->letter.entry.body));
    return !slice_is(stored->letter.entry.body, "stop");
}

static const char *letters(rig *r, queue_letter_filter filter, size_t max_count) {
    buffer_clear(&r->text);
    error err;
    assert_true(queue_visit_letters(r->q, &filter, max_count, describe_letter, &r->text, &err));
    return buffer_text(&r->text);
}

static void bury(rig *r, queue_destination *destination, const char *body, int status) {
    rig_append(r, destination, body);
    rig_bury(r, rig_fetch(r, destination), status);
}

static bool check_letter(void *context, const queue_stored_letter *stored) {
    rig *r = context;
    const queue_letter *letter = &stored->letter;
    buffer_printf(&r->text, "%s %.*s %.*s %.*s %.*s %d %u",
                  queue_destination_name(letter->entry.destination).ptr, SLICE_ARG(letter->entry.key),
                  SLICE_ARG(letter->notes), SLICE_ARG(letter->type), SLICE_ARG(letter->event_id),
                  letter->status, letter->attempts);
    return true;
}

RIG_TEST(a_letter_keeps_all_that_it_was_given) {
    bury(r, r->b, "k:1", 403);
    rig_restart(r);
    error err;
    assert_true(queue_visit_letters(r->q, &(queue_letter_filter){0}, 1, check_letter, r, &err));
    assert_string_equal(buffer_text(&r->text), "b k refused test k:1 403 1");
}

RIG_TEST(letters_are_chosen_by_each_field_of_a_filter) {
    bury(r, r->a, "x", 400);
    bury(r, r->b, "y", 403);
    rig_pass(r, TICK);
    int64_t since_ms = rig_now(r);
    bury(r, r->a, "stop", 403);
    bury(r, r->a, "z", 400);
    assert_string_equal(letters(r, (queue_letter_filter){0}, 9), "1=x 2=y 3=stop ");
    assert_string_equal(letters(r, (queue_letter_filter){0}, 1), "1=x ");
    assert_string_equal(letters(r, (queue_letter_filter){.after_id = 1, .up_to_id = 2}, 9), "2=y ");
    assert_string_equal(letters(r, (queue_letter_filter){.destination = r->b}, 9), "2=y ");
    assert_string_equal(letters(r, (queue_letter_filter){.status = 400}, 9), "1=x 4=z ");
    assert_string_equal(letters(r, (queue_letter_filter){.event_id = SLICE("z")}, 9), "4=z ");
    assert_string_equal(letters(r, (queue_letter_filter){.since_ms = since_ms, .without_bodies = true}, 9),
                        "3= 4= ");
}

RIG_TEST(letters_are_replayed_or_purged_once_and_their_ids_are_not_used_again) {
    bury(r, r->a, "x", 400);
    bury(r, r->b, "y", 400);
    bury(r, r->a, "z", 400);
    rig_pass(r, TICK);
    uint64_t done;
    error err;
    assert_true(queue_replay_letters(r->q, (uint64_t[]){0, 1, 1, 2, 9, UINT64_MAX}, 6, &done, &err));
    assert_int_equal(done, 2);
    assert_true(queue_purge_letters(r->q, (uint64_t[]){1, 3}, 2, &done, &err));
    assert_int_equal(done, 1);
    rig_restart(r);
    assert_string_equal(rig_drain(r, r->b), "y");
    queue_item *item = rig_fetch(r, r->a);
    assert_bodies(r, item, "x");
    assert_int_equal(item->since_ms, rig_now(r));
    rig_bury(r, item, 400);
    assert_string_equal(letters(r, (queue_letter_filter){0}, 9), "4=x ");
    assert_int_equal(rig_stats(r, r->a).dead, 1);
}

/* ---- Blobs ---- */

static int64_t last_named(rig *r, const char *blob) {
    int64_t when_ms;
    error err;
    assert_true(queue_blob_last_named(r->q, slice_of(blob), &when_ms, &err));
    return when_ms;
}

RIG_TEST(a_blob_is_named_until_its_last_entry_or_letter_has_left) {
    assert_int_equal(last_named(r, "big"), 0);
    rig_append_entry(r, (queue_entry){.destination = r->a, .blob = SLICE("big")});
    rig_append_entry(r, (queue_entry){.destination = r->b, .blob = SLICE("big")});
    rig_deliver(r, rig_fetch(r, r->a));
    rig_bury(r, rig_fetch(r, r->b), 400);
    rig_pass(r, TICK);
    error err;
    assert_true(queue_forget_blobs(r->q, rig_now(r) + TICK, &err));
    assert_int_equal(last_named(r, "big"), rig_now(r));

    uint64_t done;
    assert_true(queue_purge_letters(r->q, (uint64_t[]){1}, 1, &done, &err));
    int64_t left_ms = rig_now(r);
    rig_pass(r, 2 * TICK);
    rig_restart(r);
    assert_true(queue_forget_blobs(r->q, left_ms - TICK, &err));
    assert_int_equal(last_named(r, "big"), left_ms);
    assert_true(queue_forget_blobs(r->q, left_ms + TICK, &err));
    assert_int_equal(last_named(r, "big"), 0);
}

int contract_run_admin(const rig_backend *backend) {
    const struct CMUnitTest tests[] = {
        RIG_CASE(stats_list_what_is_declared_or_holds_anything_by_name),
        RIG_CASE(stats_give_the_age_of_the_oldest_entry),
        RIG_CASE(a_pause_lasts_across_a_restart_and_stops_ageing),
        RIG_CASE(a_peek_shows_the_oldest_entries_and_why_they_wait),
        RIG_CASE(long_backlogs_are_peeked_at_moved_and_purged_whole),
        RIG_CASE(a_move_takes_the_backlog_and_letters_but_not_what_is_fetched),
        RIG_CASE(a_purge_drops_the_backlog_but_not_letters_or_what_is_fetched),
        RIG_CASE(a_letter_keeps_all_that_it_was_given),
        RIG_CASE(letters_are_chosen_by_each_field_of_a_filter),
        RIG_CASE(letters_are_replayed_or_purged_once_and_their_ids_are_not_used_again),
        RIG_CASE(a_blob_is_named_until_its_last_entry_or_letter_has_left),
    };
    return cmocka_run_group_tests_name("admin", tests, NULL, NULL);
}
