/* A destination as this node knows it, and the small services of the cluster. */
#include "queue/jetstream/cluster.h"

/* The bits below this are a node's own, so that two hardly ever make the same stamp. */
enum { STAMP_STEP = 1 << 10 };

depot *depot_of(cluster *c, queue_destination *destination) {
    depot *d = CONTAINER_OF(destination, depot, destination);
    if (d->cluster) return d;
    d->cluster = c;
    d->serve.run = handout_serve;
    subject_token(destination->name.key, d->token);
    shared_line_init(d);
    follower_init(d);
    return d;
}

depot *depot_named(cluster *c, slice name) {
    queue_destination *destination = queue_destination_named(&c->queue, name);
    return destination ? depot_of(c, destination) : NULL;
}

depot *depot_next(cluster *c, const depot *d) {
    queue_destination *next = d ? d->destination.older : c->queue.newest;
    return next ? depot_of(c, next) : NULL;
}

int64_t cluster_stamp(cluster *c) {
    int64_t now = cluster_now_ms(c) << 20, last = c->last_stamp, next;
    do
        next = (MAX(now, last + STAMP_STEP) & -STAMP_STEP) | (c->node & (STAMP_STEP - 1));
    while (!atomic_compare_exchange_weak(&c->last_stamp, &last, next));
    return next;
}

void cluster_pass_stamp(cluster *c, int64_t stamp) {
    int64_t last = c->last_stamp;
    while (last < stamp && stamp < INT64_MAX / 4 * 3 &&
           !atomic_compare_exchange_weak(&c->last_stamp, &last, stamp)) {
    }
}

api_answer cluster_read(cluster *c, const nats_message *message) {
    arena_reset(&c->scratch);
    return api_answer_of(message, &c->scratch);
}

void cluster_ask(cluster *c, courier_request *request, subject to, api_request body) {
    courier_send(&c->courier, request, (nats_outgoing){to.text, slice_of(body.text)});
}

void cluster_fall_ill(cluster *c, slice cause) {
    if (!atomic_exchange(&c->queue.healthy, false)) return;
    log_limited(c->queue.log, LOG_LEVEL_ERROR, (slice){0}, "the queue at %s cannot store events: %.*s",
                nats_client_servers(c->courier.client), SLICE_ARG(cause));
}

int64_t notice_held_ms(const notice *n, int64_t now_ms) {
    bool held = n->held_since_ms && (n->paused || !n->declared);
    return n->held_ms + (held ? MAX(now_ms - n->held_since_ms, 0) : 0);
}

void depot_count(depot *d, stream_id stream, int64_t weight, int change) {
    if (weight == NO_WEIGHT) return;
    holding *h = &d->holdings[stream];
    h->count += change;
    h->bytes += change * weight;
    d->changes++;
}

/* Between two censuses, a node that takes out what others put in counts below zero. */
holding depot_backlog(const depot *d) {
    const holding *line = &d->holdings[STREAM_LINE], *rows = &d->holdings[STREAM_ROWS];
    holding hidden =
        depot_is_owned(d) ? (holding){d->roster.hidden_count, d->roster.hidden_bytes} : d->notice.hidden;
    return (holding){MAX(line->count, 0) + MAX(rows->count - hidden.count, 0),
                     MAX(line->bytes, 0) + MAX(rows->bytes - hidden.bytes, 0) +
                         MAX(d->holdings[STREAM_DEAD].bytes, 0)};
}

void depot_stored(depot *d, stream_id stream, uint64_t sequence) {
    if (stream == STREAM_LINE) d->line.last_stored = MAX(d->line.last_stored, sequence);
    if (stream != STREAM_ROWS) return;
    lease_seek(d);
    d->follower.last_stored = MAX(d->follower.last_stored, sequence);
}

bool depot_is_owned(const depot *d) {
    return d->lease.held && d->roster.loaded && clock_coarse_ms() < d->lease.until_ms;
}

int64_t depot_advance(depot *d) {
    int64_t now_ms = cluster_now_ms(d->cluster), hastened = d->hastened;
    int64_t next_ms = roster_advance(&d->roster, now_ms, notice_held_ms(&d->notice, now_ms),
                                     MAX(hastened, d->notice.hastened));
    if (roster_next_closing_ms(&d->roster) <= now_ms) follower_probe(d);
    return next_ms;
}

bool depot_has_closed_windows(depot *d, int64_t by_ms) {
    depot_advance(d);
    return !depot_is_owned(d) || roster_next_closing_ms(&d->roster) > by_ms;
}

bool depot_has_caught_up(const depot *d, uint64_t removals, uint64_t rows) {
    return d->removals_ended >= removals && !lease_is_awaited(d) &&
           (!depot_is_owned(d) || d->follower.last_seen >= rows);
}

void depot_wake(depot *d) {
    cluster *c = d->cluster;
    if (!c->closing) loop_defer(c->courier.loop, &d->serve);
    if (c->postings.first) loop_defer(c->courier.loop, &c->admit);
}
