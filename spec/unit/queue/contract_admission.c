/* Which transactions are stored: limits, dedupe marks and atomic commits. */
#include "contract.h"

static queue_outcome append_marked(rig *r, const char *body, const char *mark) {
    queue_entry entry = {.destination = r->a, .body = slice_of(body)};
    return rig_transact(r,
                        (queue_transaction){.appends = &entry, .mark = slice_of(mark), .mark_ms = 2 * TICK});
}

/* A transaction for each entry. */
static void chain(queue_transaction *transactions, queue_entry *entries, size_t count) {
    for (size_t i = 0; i < count; i++) {
        transactions[i].appends = &entries[i];
        transactions[i].next = i + 1 < count ? &transactions[i + 1] : NULL;
    }
}

RIG_TEST(an_empty_backlog_admits_anything_and_a_full_one_nothing) {
    rig_declare(r, (queue_settings){.max_bytes = 4});
    assert_int_equal(rig_append(r, r->a, "123 456"), QUEUE_STORED);
    assert_int_equal(rig_append(r, r->a, "7"), QUEUE_FULL);
    rig_deliver(r, rig_fetch_with(r, (queue_fetch){r->a, .max_count = 1}));
    assert_int_equal(rig_append(r, r->a, "78"), QUEUE_FULL);
    assert_int_equal(rig_append(r, r->a, "7"), QUEUE_STORED);
    rig_park_a(r);
    assert_int_equal(rig_append(r, r->a, "8"), QUEUE_FULL);
}

RIG_TEST(a_refused_transaction_leaves_nothing_and_its_neighbours_are_stored) {
    rig_declare(r, (queue_settings){.max_bytes = 4});
    rig_append(r, r->a, "123");
    queue_entry too_much = {.destination = r->a, .body = SLICE("45")};
    queue_entry entries[] = {
        {NULL, r->b, SLICE("x")}, {&too_much, r->b, SLICE("y")}, {NULL, r->a, SLICE("4")}};
    queue_transaction transactions[3] = {[1] = {.mark = SLICE("m"), .mark_ms = 100 * TICK}};
    chain(transactions, entries, 3);
    rig_commit(r, transactions, false);
    assert_int_equal(transactions[0].outcome, QUEUE_STORED);
    assert_int_equal(transactions[1].outcome, QUEUE_FULL);
    assert_ptr_equal(transactions[1].full, r->a);
    assert_false(transactions[1].too_many_groups);
    assert_int_equal(transactions[2].outcome, QUEUE_STORED);
    assert_string_equal(rig_drain(r, r->a), "123 4");
    assert_string_equal(rig_drain(r, r->b), "x");
    assert_int_equal(append_marked(r, "again", "m"), QUEUE_STORED);
}

RIG_TEST(the_items_of_a_refused_transaction_stay_with_the_fetcher) {
    rig_declare(r, (queue_settings){.max_bytes = 1});
    rig_append(r, r->a, "1");
    rig_append(r, r->b, "request");
    queue_settlement settlement = {.item = rig_fetch(r, r->b)};
    queue_entry reply = {.destination = r->a, .body = SLICE("reply")};
    queue_transaction transaction = {.appends = &reply, .settlements = &settlement};
    assert_int_equal(rig_transact(r, transaction), QUEUE_FULL);
    assert_null(rig_fetch(r, r->b));
    assert_int_equal(rig_stats(r, r->b).fetched, 1);
    reply.unlimited = true;
    assert_int_equal(rig_transact(r, transaction), QUEUE_STORED);
    assert_int_equal(rig_stats(r, r->b).delivered, 1);
    assert_string_equal(rig_drain(r, r->a), "1 reply");
}

RIG_TEST(items_leave_before_the_appends_are_weighed) {
    rig_declare(r, (queue_settings){.max_bytes = 4});
    rig_append(r, r->a, "12 34");
    queue_settlement settlement = {.item = rig_fetch_with(r, (queue_fetch){r->a, .max_count = 1})};
    queue_entry next = {.destination = r->a, .body = SLICE("56")};
    assert_int_equal(rig_transact(r, (queue_transaction){.appends = &next, .settlements = &settlement}),
                     QUEUE_STORED);
    assert_string_equal(rig_drain(r, r->a), "34 56");
}

RIG_TEST(dead_letters_take_room_but_are_always_admitted) {
    rig_declare(r, (queue_settings){.max_bytes = 4});
    rig_append(r, r->a, "12345 6");
    rig_bury(r, rig_fetch_with(r, (queue_fetch){r->a, .max_count = 1}), 400);
    assert_int_equal(rig_stats(r, r->a).bytes, 6);
    assert_int_equal(rig_append(r, r->a, "7"), QUEUE_FULL);
}

RIG_TEST(an_empty_backlog_admits_nothing_once_dead_letters_fill_it) {
    rig_declare(r, (queue_settings){.max_bytes = 4});
    for (int i = 0; i < 2; i++) {
        assert_int_equal(rig_append(r, r->a, "123"), QUEUE_STORED);
        rig_bury(r, rig_fetch(r, r->a), 400);
    }
    assert_int_equal(rig_append(r, r->a, "4"), QUEUE_FULL);
}

RIG_TEST(what_does_not_fit_can_be_dropped_and_counted) {
    rig_declare(r, (queue_settings){.max_bytes = 4, .drop_when_full = true});
    rig_append(r, r->a, "12");
    assert_int_equal(rig_append(r, r->a, "345 6 7 8"), QUEUE_STORED);
    queue_entry precious = {.destination = r->a, .body = SLICE("9"), .never_drop = true};
    assert_int_equal(rig_append_entry(r, precious), QUEUE_FULL);
    assert_int_equal(rig_stats(r, r->a).dropped, 2);
    assert_string_equal(rig_drain(r, r->a), "12 6 7");
}

RIG_TEST(a_body_beyond_the_largest_is_refused_unread) {
    slice huge = {"", queue_traits_of(r->q).largest_body + 1};
    assert_int_equal(rig_append_entry(r, (queue_entry){.destination = r->a, .body = huge}), QUEUE_TOO_LARGE);
}

RIG_TEST(a_mark_stops_repeats_until_it_ends) {
    assert_int_equal(append_marked(r, "1", "m"), QUEUE_STORED);
    assert_int_equal(append_marked(r, "2", "m2"), QUEUE_STORED);
    rig_pass(r, TICK);
    rig_restart(r);
    assert_int_equal(append_marked(r, "3", "m"), QUEUE_DUPLICATE);
    rig_pass(r, TICK);
    assert_int_equal(append_marked(r, "4", "m"), QUEUE_STORED);
    assert_int_equal(append_marked(r, "5", "m"), QUEUE_DUPLICATE);
    assert_string_equal(rig_drain(r, r->a), "1 2 4");
}

RIG_TEST(a_repeat_within_one_commit_is_a_duplicate) {
    for (int atomic = 0; atomic <= queue_traits_of(r->q).atomic; atomic++) {
        queue_entry entries[] = {{NULL, r->a, SLICE("1")}, {NULL, r->a, SLICE("2")}};
        queue_transaction marked = {.mark = atomic ? SLICE("m") : SLICE("n"), .mark_ms = 100 * TICK};
        queue_transaction transactions[] = {marked, marked};
        chain(transactions, entries, 2);
        rig_commit(r, transactions, atomic);
        assert_int_equal(transactions[0].outcome, QUEUE_STORED);
        assert_int_equal(transactions[1].outcome, QUEUE_DUPLICATE);
        assert_string_equal(rig_drain(r, r->a), "1");
    }
}

RIG_TEST(an_atomic_commit_stores_all_or_nothing) {
    rig_declare(r, (queue_settings){.max_bytes = 4});
    rig_append(r, r->a, "1");
    queue_entry entries[] = {{NULL, r->b, SLICE("x")},
                             {NULL, r->b, SLICE("x")},
                             {NULL, r->a, SLICE("234")},
                             {NULL, r->a, SLICE("56")}};
    queue_transaction marked = {.mark = SLICE("m"), .mark_ms = 100 * TICK};
    queue_transaction transactions[4] = {marked, marked};
    chain(transactions, entries, 4);
    rig_commit(r, transactions, true);
    for (size_t i = 0; i < 4; i++)
        assert_int_equal(transactions[i].outcome, i < 3 ? QUEUE_ABORTED : QUEUE_FULL);
    assert_string_equal(rig_drain(r, r->b), "");
    assert_string_equal(rig_drain(r, r->a), "1");

    rig_commit(r, transactions, true);
    assert_string_equal(rig_drain(r, r->b), "x");
    assert_string_equal(rig_drain(r, r->a), "234 56");
}

RIG_TEST(commits_from_one_thread_take_effect_in_order) {
    enum { COUNT = 26 };
    static const char letters[] = "abcdefghijklmnopqrstuvwxyz";
    queue_entry entries[COUNT];
    queue_transaction transactions[COUNT];
    rig_pending pending[COUNT];
    rig_declare(r, (queue_settings){.max_bytes = 5});
    for (size_t i = 0; i < COUNT; i++) {
        entries[i] = (queue_entry){NULL, r->a, {letters + i, 1}};
        transactions[i] = (queue_transaction){.appends = &entries[i]};
        rig_commit_start(r, &pending[i], &transactions[i], false);
    }
    for (size_t i = 0; i < COUNT; i++) {
        rig_until(r, pending[i].done);
        assert_int_equal(transactions[i].outcome, i < 5 ? QUEUE_STORED : QUEUE_FULL);
    }
    assert_string_equal(rig_drain(r, r->a), "a b c d e");
}

int contract_run_admission(const rig_backend *backend) {
    const struct CMUnitTest tests[] = {
        RIG_CASE(an_empty_backlog_admits_anything_and_a_full_one_nothing),
        RIG_CASE(a_refused_transaction_leaves_nothing_and_its_neighbours_are_stored),
        RIG_CASE(the_items_of_a_refused_transaction_stay_with_the_fetcher),
        RIG_CASE(items_leave_before_the_appends_are_weighed),
        RIG_CASE(dead_letters_take_room_but_are_always_admitted),
        RIG_CASE(an_empty_backlog_admits_nothing_once_dead_letters_fill_it),
        RIG_CASE(what_does_not_fit_can_be_dropped_and_counted),
        RIG_CASE(a_body_beyond_the_largest_is_refused_unread),
        RIG_CASE(a_mark_stops_repeats_until_it_ends),
        RIG_CASE(a_repeat_within_one_commit_is_a_duplicate),
        RIG_CASE(commits_from_one_thread_take_effect_in_order),
    };
    return cmocka_run_group_tests_name("admission", tests, NULL, NULL);
}

int contract_run_atomic(const rig_backend *backend) {
    const struct CMUnitTest tests[] = {RIG_CASE(an_atomic_commit_stores_all_or_nothing)};
    return cmocka_run_group_tests_name("atomic", tests, NULL, NULL);
}
