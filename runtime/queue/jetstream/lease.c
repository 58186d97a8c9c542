/* Who hands out a destination's rows. The bucket has a key that holds the holder's inbox, or nothing, and is
 * only ever written on condition of its revision. The holder keeps rewriting it. Another node takes it once
 * it has seen one revision stand for TAKEOVER_MS, so no two clocks are ever compared. */
#include <stdio.h>

#include "queue/jetstream/cluster.h"

enum { LOOK_MS = 500, PATIENCE_MS = 2000 };

static subject key_of(const depot *d) {
    return subject_in(&d->cluster->streams[STREAM_STATE], "lease.%s", d->token);
}

bool lease_is_awaited(const depot *d) {
    return !d->roster.loaded && clock_coarse_ms() < d->lease.awaited_until_ms && d->cluster->queue.healthy;
}

void lease_drop(depot *d) {
    d->lease.held = false;
    list_each (link, &d->row_receipts)
        CONTAINER_OF(link, receipt, link)->row = NULL;
    follower_stop(d);
    roster_clear(&d->roster);
}

static void lose(depot *d) {
    if (!d->lease.held) return;
    log_limited(d->cluster->queue.log, LOG_LEVEL_WARN, d->destination.name.key,
                "the lease on \"%s\" was not renewed in time, so what is in flight there may be repeated",
                d->destination.name.key.ptr);
    lease_drop(d);
}

static void on_written(courier_request *request, const nats_message *message) {
    depot *d = CONTAINER_OF(request, depot, lease.request);
    lease *l = &d->lease;
    api_answer answer = cluster_read(d->cluster, message);
    l->mine = !answer.code;
    l->next_ms = l->mine ? l->sent_ms + RENEWAL_MS : 0;
    if (!l->mine) return;
    l->revision = (uint64_t)api_number(answer.root, "seq");
    if (clock_coarse_ms() >= l->until_ms) lose(d);
    if (!l->held)
        log_write(d->cluster->queue.log, LOG_LEVEL_DEBUG, "this node holds the lease on \"%s\"",
                  d->destination.name.key.ptr);
    l->until_ms = l->sent_ms + TENURE_MS;
    l->held = true;
    follower_tick(d);
}

static void on_released(courier_request *request, const nats_message *message) {
    (void)message;
    CONTAINER_OF(request, depot, lease.request)->removals_ended++;
}

static void write_key(depot *d, slice holder, void (*done)(courier_request *, const nats_message *)) {
    lease *l = &d->lease;
    l->sent_ms = clock_coarse_ms();
    l->request = (courier_request){.done = done, .patience_ms = PATIENCE_MS};
    subject key = key_of(d);
    courier_send(&d->cluster->courier, &l->request, (nats_outgoing){key.text, holder, true, l->revision});
}

static void on_read(courier_request *request, const nats_message *message) {
    depot *d = CONTAINER_OF(request, depot, lease.request);
    cluster *c = d->cluster;
    lease *l = &d->lease;
    api_answer answer = cluster_read(c, message);
    int64_t now_ms = clock_coarse_ms();
    l->next_ms = now_ms + LOOK_MS;
    stored_message key = {0};
    if (answer.code != JETSTREAM_NO_MESSAGE && (answer.code || !api_message(&answer, &c->scratch, &key)))
        return;

    if (key.sequence != l->revision) l->changed_ms = now_ms;
    l->revision = key.sequence;
    snprintf(l->holder, sizeof l->holder, "%.*s", SLICE_ARG(key.data));
    bool mine = slice_is(key.data, c->courier.inbox);
    if (!mine) lose(d);
    if (mine || !key.data.len || now_ms - l->changed_ms >= TAKEOVER_MS) {
        write_key(d, slice_of(c->courier.inbox), on_written);
    } else if (l->awaited_until_ms) {
        l->awaited_until_ms = 0;
        depot_wake(d);
    }
}

static void release(depot *d) {
    lease *l = &d->lease;
    bool mine = l->mine;
    lease_drop(d);
    *l = (lease){.revision = l->revision, .changed_ms = clock_coarse_ms()};
    if (!mine) return;
    d->removals_begun++;
    write_key(d, (slice){0}, on_released);
}

void lease_tick(depot *d) {
    cluster *c = d->cluster;
    lease *l = &d->lease;
    int64_t now_ms = clock_coarse_ms();
    if (now_ms >= l->until_ms) lose(d);
    if (!l->wanted || courier_is_busy(&l->request)) return;
    if (!d->listed && !d->row_receipts.first && d->removals_ended == d->removals_begun) {
        release(d);
    } else if (now_ms >= l->next_ms && l->mine) {
        write_key(d, slice_of(c->courier.inbox), on_written);
    } else if (now_ms >= l->next_ms) {
        l->request = (courier_request){.done = on_read, .patience_ms = PATIENCE_MS};
        cluster_ask(c, &l->request, subject_of_api(&c->streams[STREAM_STATE], "STREAM.MSG.GET"),
                    api_get_last(key_of(d).text));
    }
}

void lease_seek(depot *d) {
    if (d->lease.wanted || !d->listed) return;
    d->lease.wanted = true;
    d->lease.awaited_until_ms = clock_coarse_ms() + CATCH_UP_MS;
    lease_tick(d);
}
