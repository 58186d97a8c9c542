/* Requests that another thread waits for. */
#include <time.h>

#include "queue/jetstream/blocking.h"

typedef struct exchange_round {
    task task;
    cluster *cluster;
    exchange *all;
    size_t count, awaited;
    arena *memory; /* The waiting thread's. */
    latch over;
} exchange_round;

static void on_answer(courier_request *request, const nats_message *message) {
    exchange *e = CONTAINER_OF(request, exchange, request);
    exchange_round *round = e->round;
    if (message) e->text = arena_copy(round->memory, message->data);
    if (!--round->awaited) latch_open(&round->over);
}

static void send_round(task *t) {
    exchange_round *round = CONTAINER_OF(t, exchange_round, task);
    for (exchange *e = round->all; e < round->all + round->count; e++) {
        e->request = (courier_request){.done = on_answer};
        e->round = round;
        e->text = (slice){0};
        courier_send(&round->cluster->courier, &e->request,
                     (nats_outgoing){e->to.text, e->data, e->conditional, e->revision});
    }
}

void cluster_exchange(cluster *c, exchange *all, size_t count, arena *memory) {
    if (!count) return;
    exchange_round round = {{send_round}, c, all, count, count, memory, LATCH_CLOSED};
    loop_post(c->courier.loop, &round.task);
    latch_wait(&round.over);
    for (exchange *e = all; e < all + count; e++)
        e->answer = api_answer_of(e->text.ptr ? &(nats_message){.data = e->text} : NULL, memory);
}

api_answer cluster_call(cluster *c, stream_id stream, const char *call, api_request body, arena *memory) {
    exchange e = {subject_of_api(&c->streams[stream], call), slice_of(body.text)};
    cluster_exchange(c, &e, 1, memory);
    return e.answer;
}

bool cluster_take_message(const api_answer *answer, arena *memory, stored_message *out, error *err) {
    *out = (stored_message){0};
    if (answer->code) return answer->code == JETSTREAM_NO_MESSAGE || api_fail(answer, err);
    return api_message(answer, memory, out) || error_no_memory(err);
}

bool cluster_get(cluster *c, stream_id stream, api_request which, arena *memory, stored_message *out,
                 error *err) {
    api_answer answer = cluster_call(c, stream, "STREAM.MSG.GET", which, memory);
    return cluster_take_message(&answer, memory, out, err);
}

void cluster_pause_ms(int ms) {
    nanosleep(&(struct timespec){ms / 1000, ms % 1000 * 1000000L}, NULL);
}

/* ---- Catching up ---- */

typedef struct {
    cluster *cluster;
    int64_t began_ms;
    depot *depot; /* The one that is waited for. */
    uint64_t rows, removals;
    enum { CHASE_START, CHASE_ROWS, CHASE_REMOVALS } step;
} chase;

/* Reading a row can begin a removal, so the removals are counted only afterwards. */
static void chase_on(void *argument) {
    chase *h = argument;
    if (!h->depot) h->depot = depot_next(h->cluster, NULL);
    for (depot *d; (d = h->depot); h->depot = depot_next(h->cluster, d), h->step = CHASE_START) {
        if (h->step == CHASE_START) {
            h->rows = d->follower.last_stored;
            h->step = CHASE_ROWS;
        }
        if (h->step == CHASE_ROWS && depot_has_caught_up(d, 0, h->rows) &&
            depot_has_closed_windows(d, h->began_ms)) {
            h->removals = d->removals_begun;
            h->step = CHASE_REMOVALS;
        }
        if (h->step != CHASE_REMOVALS || d->removals_ended < h->removals) return;
    }
}

void cluster_catch_up(cluster *c) {
    chase h = {c, cluster_now_ms(c)};
    int64_t deadline_ms = clock_coarse_ms() + CATCH_UP_MS;
    while (c->queue.healthy && clock_coarse_ms() < deadline_ms) {
        loop_call(c->courier.loop, chase_on, &h);
        if (!h.depot) return;
        cluster_pause_ms(2);
    }
}
