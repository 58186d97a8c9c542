/* Several runtimes, many threads, and stops that come at the worst moment. */
#include <stdio.h>

#include "embed/host.h"

enum { EVENTS = 10 };

static void create_on_disk(host *h, const unit_folder *folder) {
    host_create(h);
    assert_ok(h, weir_set(h->runtime, "queue", "disk", &h->error));
    assert_ok(h, weir_set(h->runtime, "data-dir", folder->path, &h->error));
}

static void submit_ten(host *h, const char *prefix) {
    for (int i = 0; i < EVENTS; i++) {
        char id[32];
        snprintf(id, sizeof id, "%s-%d", prefix, i);
        assert_true(host_submit(h, id));
    }
}

static void assert_got_ten(host *h, const char *prefix) {
    for (int i = 0; i < EVENTS; i++) {
        char id[32];
        snprintf(id, sizeof id, "\"%s-%d\"", prefix, i);
        assert_contains(buffer_text(&h->events), id);
    }
}

TEST(two_runtimes_stopped_straight_after_ten_events_each_deliver_all_twenty) {
    const char *names[] = {"left", "right"};
    host hosts[2];
    for (size_t i = 0; i < 2; i++) {
        host_create(&hosts[i]);
        host_start(&hosts[i], FORWARD);
    }
    for (size_t i = 0; i < 2; i++)
        submit_ten(&hosts[i], names[i]);
    for (size_t i = 0; i < 2; i++) {
        uint64_t left;
        assert_ok(&hosts[i], weir_stop(hosts[i].runtime, -1, &left, &hosts[i].error));
        assert_int_equal(left, 0);
        assert_int_equal(hosts[i].accepted, EVENTS);
        assert_int_equal(hosts[i].offered, EVENTS);
        assert_got_ten(&hosts[i], names[i]);
        host_free(&hosts[i]);
    }
}

TEST(a_stop_with_no_time_answers_every_event_and_reports_each_accepted_one_that_it_did_not_deliver) {
    for (int round = 0; round < 30; round++) {
        host h;
        host_create(&h);
        assert_ok(&h, weir_set(h.runtime, "workers", round % 2 ? "1" : "3", &h.error));
        h.verdict = round % 3 ? 202 : 0;
        host_start(&h, FORWARD);
        submit_ten(&h, "e");
        uint64_t left;
        bool none_lost = weir_stop(h.runtime, 0, &left, NULL);
        assert_int_equal(h.answered, EVENTS);
        assert_int_equal(none_lost, left == 0);
        size_t delivered = h.verdict ? h.offered : 0;
        assert_in_range(left, h.accepted - delivered, h.accepted);
        host_free(&h);
    }
}

TEST(what_a_stop_leaves_on_disk_is_delivered_by_the_next_runtime) {
    unit_folder folder = unit_folder_make();
    host h, rival;
    create_on_disk(&h, &folder);
    h.verdict = 503;
    host_start(&h, PIPELINE("weir.on('*', weir.sink('out', { host = true, retry = { cap = '200ms' } }))"));
    create_on_disk(&rival, &folder);
    assert_false(weir_load_string(rival.runtime, NULL, FORWARD, &rival.error));
    assert_contains(rival.error.message, folder.path);

    submit_ten(&h, "e");
    uint64_t left;
    assert_ok(&h, weir_stop(h.runtime, -1, &left, &h.error));
    assert_int_equal(h.accepted, EVENTS);
    assert_int_equal(left, EVENTS);
    host_free(&h);

    host_start(&rival, FORWARD);
    host_await(&rival, &rival.offered, EVENTS);
    assert_ok(&rival, weir_stop(rival.runtime, -1, &left, &rival.error));
    assert_int_equal(left, 0);
    assert_got_ten(&rival, "e");
    host_free(&rival);
    unit_folder_remove(folder.path);
}

TEST(runtimes_share_no_store_and_outlive_each_other) {
    const char *counting =
        PIPELINE("local seen = weir.store('seen', {})\n"
                 "weir.on('*', function() return weir.reject(400 + seen:incr 'n', 'n') end)");
    host hosts[4];
    for (size_t i = 0; i < COUNT_OF(hosts); i++) {
        host_create(&hosts[i]);
        host_start(&hosts[i], counting);
    }
    for (size_t freed = 0; freed < COUNT_OF(hosts); freed++) {
        for (size_t i = freed; i < COUNT_OF(hosts); i++)
            assert_int_equal(host_ask(&hosts[i], NULL, EVENT("a", "")), 401 + freed);
        host_free(&hosts[freed]);
    }
}

typedef struct {
    host host;
    _Atomic size_t taken;
    _Atomic bool over;
} crowd;

enum { MOST_SUBMISSIONS = 20000 };

static void *keep_submitting(void *argument) {
    crowd *c = argument;
    while (!c->over && c->taken < MOST_SUBMISSIONS) {
        if (host_submit(&c->host, "a")) c->taken++;
        sched_yield();
    }
    return NULL;
}

static void *keep_reloading(void *argument) {
    crowd *c = argument;
    while (!c->over) {
        weir_reload(c->host.runtime, NULL);
        weir_free_text(weir_status(c->host.runtime, NULL));
    }
    return NULL;
}

TEST(each_submission_from_many_threads_is_refused_or_delivered_once_through_reloads_and_a_stop) {
    crowd c = {0};
    host *h = &c.host;
    host_create(h);
    assert_ok(h, weir_set(h->runtime, "workers", "3", &h->error));
    host_start(h, FORWARD);
    pthread_t threads[8];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, i < 2 ? keep_reloading : keep_submitting, &c), 0);
    host_await(h, &h->offered, 2000);
    bool stopped = weir_stop(h->runtime, 30000, NULL, &h->error);
    size_t accepted = h->accepted, offered = h->offered;
    c.over = true;
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);

    assert_ok(h, stopped);
    assert_int_equal(accepted, c.taken);
    assert_int_equal(offered, c.taken);
    host_free(h);
    assert_int_equal(h->answered, c.taken);
}

static void submit_next(void *context, int status, const char *json, size_t length) {
    host *h = context;
    if (h->answered < EVENTS - 1)
        weir_submit(h->runtime, NULL, EVENT("a", ""), strlen(EVENT("a", "")), submit_next, h, NULL);
    host_on_result(h, status, json, length);
}

TEST(a_callback_may_submit) {
    host h;
    host_create(&h);
    host_start(&h, FORWARD);
    assert_true(weir_submit(h.runtime, NULL, EVENT("a", ""), strlen(EVENT("a", "")), submit_next, &h, NULL));
    host_await(&h, &h.offered, EVENTS);
    host_free(&h);
    assert_int_equal(h.accepted, EVENTS);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(two_runtimes_stopped_straight_after_ten_events_each_deliver_all_twenty),
        cmocka_unit_test(
            a_stop_with_no_time_answers_every_event_and_reports_each_accepted_one_that_it_did_not_deliver),
        cmocka_unit_test(what_a_stop_leaves_on_disk_is_delivered_by_the_next_runtime),
        cmocka_unit_test(runtimes_share_no_store_and_outlive_each_other),
        cmocka_unit_test(
            each_submission_from_many_threads_is_refused_or_delivered_once_through_reloads_and_a_stop),
        cmocka_unit_test(a_callback_may_submit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
