/* Several loops and an operator at once. These threads assert nothing: they count, and the test checks. */
#include <stdlib.h>

#include "contract.h"

enum { PRODUCERS = 3, EVENTS = 600, PER_COMMIT = 6, KEYS = 5 };

typedef struct {
    uv_loop_t uv;
    loop *loop;
    pthread_t thread;
    rig *rig;
    queue_commit commit;
    void (*begin)(void *self);
} worker;

/* Every producer sends the same marks, so each event is stored by one of them. */
typedef struct {
    worker worker;
    uint32_t sent, stored;
    uint32_t numbers[PER_COMMIT];
    queue_entry plain[PER_COMMIT], keyed[PER_COMMIT];
    queue_transaction transactions[PER_COMMIT];
} producer;

typedef struct {
    worker worker;
    queue_fetch fetch;
    queue_settlement settlements[16];
    queue_transaction transaction;
    uint32_t turns, delivered, out_of_order;
    uint32_t seen[EVENTS], next_of_key[KEYS];
    atomic_bool finished;
} consumer;

static void *work(void *argument) {
    worker *w = argument;
    error err;
    uv_loop_init(&w->uv);
    w->commit.loop = w->loop = loop_create(&w->uv, &err);
    w->begin(w);
    uv_run(&w->uv, UV_RUN_DEFAULT);
    uv_loop_close(&w->uv);
    return NULL;
}

static void produce(void *self) {
    producer *p = self;
    rig *r = p->worker.rig;
    for (size_t i = 0; i < PER_COMMIT; i++) {
        p->numbers[i] = p->sent++;
        slice body = {(const char *)&p->numbers[i], sizeof(uint32_t)};
        p->keyed[i] = (queue_entry){NULL, r->b, body, .key = {&"01234"[p->numbers[i] % KEYS], 1}};
        p->plain[i] = (queue_entry){&p->keyed[i], r->a, body};
        p->transactions[i] = (queue_transaction){i + 1 < PER_COMMIT ? &p->transactions[i + 1] : NULL,
                                                 &p->plain[i], .mark = body, .mark_ms = 1000 * TICK};
    }
    p->worker.commit.transactions = p->transactions;
    queue_commit_start(r->q, &p->worker.commit);
}

static void on_produced(queue_commit *commit) {
    producer *p = CONTAINER_OF(commit, producer, worker.commit);
    for (size_t i = 0; i < PER_COMMIT; i++)
        p->stored += p->transactions[i].outcome == QUEUE_STORED;
    if (p->sent < EVENTS)
        produce(p);
    else
        loop_close(p->worker.loop);
}

static void consume(void *self) {
    consumer *c = self;
    c->fetch.loop = c->worker.loop;
    queue_fetch_start(c->worker.rig->q, &c->fetch);
}

static queue_verdict receive(consumer *c, const queue_item *item) {
    if (++c->turns % 7 == 0) return c->turns % 2 ? QUEUE_RETRY : QUEUE_RELEASE;
    uint32_t number;
    memcpy(&number, item->entry.body.ptr, sizeof number);
    c->seen[number]++;
    c->delivered++;
    if (item->entry.key.len) c->out_of_order += number / KEYS != c->next_of_key[number % KEYS]++;
    return QUEUE_DELIVERED;
}

static void on_fetched(queue_fetch *fetch) {
    consumer *c = CONTAINER_OF(fetch, consumer, fetch);
    c->transaction = (queue_transaction){0};
    queue_settlement *s = c->settlements;
    for (queue_item *item = fetch->items; item; item = item->next, s++) {
        *s = (queue_settlement){c->transaction.settlements, item, receive(c, item)};
        c->transaction.settlements = s;
    }
    c->worker.commit.transactions = &c->transaction;
    queue_commit_start(c->worker.rig->q, &c->worker.commit);
}

static void on_settled(queue_commit *commit) {
    consumer *c = CONTAINER_OF(commit, consumer, worker.commit);
    if (c->delivered < EVENTS) {
        consume(c);
        return;
    }
    loop_close(c->worker.loop);
    c->finished = true;
}

static void start(rig *r, worker *w, void (*begin)(void *), void (*committed)(queue_commit *)) {
    w->rig = r;
    w->begin = begin;
    w->commit.done = committed;
    assert_int_equal(pthread_create(&w->thread, NULL, work, w), 0);
}

static void ignore_waiting(void *context, const queue_waiting *waiting) {
    (void)context;
    (void)waiting;
}

static bool meddle_until_finished(rig *r, const consumer consumers[2]) {
    error err;
    rig_stats(r, r->a);
    queue_hasten(r->q, r->b);
    assert_true(queue_peek(r->q, r->a, 5, ignore_waiting, NULL, &err));
    assert_true(queue_set_paused(r->q, r->a, true, &err) && queue_set_paused(r->q, r->a, false, &err));
    return consumers[0].finished && consumers[1].finished;
}

RIG_TEST(racing_workers_store_each_event_once_and_keys_stay_in_order) {
    producer producers[PRODUCERS] = {0};
    consumer consumers[2] = {0};
    for (size_t i = 0; i < COUNT_OF(consumers); i++) {
        consumer *c = &consumers[i];
        c->fetch = (queue_fetch){i ? r->b : r->a, .max_count = COUNT_OF(c->settlements),
                                 .max_bytes = SIZE_MAX, .wait = true, .done = on_fetched};
        start(r, &c->worker, consume, on_settled);
    }
    for (size_t i = 0; i < PRODUCERS; i++)
        start(r, &producers[i].worker, produce, on_produced);
    rig_until(r, meddle_until_finished(r, consumers));

    uint32_t stored = 0;
    for (size_t i = 0; i < PRODUCERS; i++) {
        pthread_join(producers[i].worker.thread, NULL);
        stored += producers[i].stored;
    }
    assert_int_equal(stored, EVENTS);
    for (const consumer *c = consumers; c < consumers + COUNT_OF(consumers); c++) {
        pthread_join(c->worker.thread, NULL);
        assert_int_equal(c->out_of_order, 0);
        for (size_t i = 0; i < EVENTS; i++)
            assert_int_equal(c->seen[i], 1);
        queue_stats stats = rig_stats(r, c->fetch.destination);
        assert_true(stats.delivered == EVENTS && stats.backlog == 0 && stats.fetched == 0);
    }
}

int contract_run_threads(const rig_backend *backend) {
    const struct CMUnitTest tests[] = {
        RIG_CASE(racing_workers_store_each_event_once_and_keys_stay_in_order),
    };
    return cmocka_run_group_tests_name("threads", tests, NULL, NULL);
}
