/* Feeds the roster from the stream of rows, while this node holds the lease.
 *
 * It stores a barrier, and reads from the start through a consumer of its own. That may be on a replica that
 * lags, so the roster is loaded only when the barrier comes by. After any trouble a new consumer goes on from
 * the last row seen.
 *
 * Reading lags too. So a window ends only once a later row has come by, which if need be is another barrier.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "queue/jetstream/cluster.h"

enum {
    MOST_PER_PULL = 2048,
    MOST_BODIES = 256,
    MOST_BODY_BYTES = 4 << 20,
    IDLE_CONSUMER_MS = 15000,
    FIRST_PATIENCE_MS = 700
};

static const stream_names *stream_of(const depot *d) {
    return &d->cluster->streams[STREAM_ROWS];
}

static void forsake_consumer(depot *d) {
    follower *f = &d->follower;
    courier *post = &d->cluster->courier;
    courier_cancel(post, &f->request);
    if (!f->listening) return;
    courier_unlisten(post, &f->consumer);
    courier_tell(post, subject_of_consumer_api(stream_of(d), "CONSUMER.DELETE", f->name).text, (slice){0});
    f->listening = f->created = false;
}

static void stumble(depot *d, slice cause) {
    log_write(d->cluster->queue.log, LOG_LEVEL_DEBUG, "reading the rows of \"%s\" broke off: %.*s",
              d->destination.name.key.ptr, SLICE_ARG(cause));
    forsake_consumer(d);
    d->follower.resting_until_ms = clock_coarse_ms() + AGAIN_MS;
}

/* ---- Reading ---- */

/* False when memory runs out. */
static bool take_in(depot *d, uint64_t sequence, slice bytes) {
    roster *r = &d->roster;
    parcel p;
    if (!parcel_decode(bytes, &p)) {
        log_limited(d->cluster->queue.log, LOG_LEVEL_ERROR, d->destination.name.key,
                    "message %" PRIu64 " of the stream %s is not in this weir's format, and stays there",
                    sequence, stream_of(d)->name);
        return true;
    }
    r->known_until_ms = MAX(r->known_until_ms, p.committed_ms);
    if (p.kind != PARCEL_BARRIER && p.kind != PARCEL_GONE) return roster_add(r, sequence, &p, bytes);
    for (field_reader gone = {p.body}; gone.rest.len;)
        roster_forget(r, (uint64_t)field_number(&gone));
    removal_of_row(d, sequence, NO_WEIGHT, 0);
    return r->loaded || sequence < d->follower.barrier || roster_finish_loading(r);
}

static void on_delivery(courier_consumer *consumer, const courier_delivery *delivery) {
    depot *d = CONTAINER_OF(consumer, depot, follower.consumer);
    follower *f = &d->follower;
    if (delivery->consumer_sequence != ++f->last_delivery) {
        stumble(d, SLICE("a message went missing"));
        return;
    }
    if (delivery->sequence <= f->last_seen) return;
    f->last_seen = delivery->sequence;
    depot_advance(d);
    if (!take_in(d, delivery->sequence, delivery->message->data)) lease_drop(d);
    if (!d->roster.loaded) return;
    d->unreported.replaced_parts += d->roster.replaced_parts;
    d->roster.replaced_parts = 0;
    depot_wake(d);
}

static void on_pulled(courier_consumer *consumer, pull_end end) {
    depot *d = CONTAINER_OF(consumer, depot, follower.consumer);
    if (end == PULL_FAILED) stumble(d, SLICE("the consumer does not answer"));
    follower_tick(d);
}

static void on_step(courier_request *request, const nats_message *message) {
    depot *d = CONTAINER_OF(request, depot, follower.request);
    follower *f = &d->follower;
    api_answer answer = cluster_read(d->cluster, message);
    if (answer.code)
        stumble(d, answer.cause);
    else if (f->barrier)
        f->created = true;
    else
        f->barrier = (uint64_t)api_number(answer.root, "seq");
    follower_tick(d);
}

static void store_barrier(depot *d, courier_request *request) {
    char storage[PARCEL_OVERHEAD];
    buffer bytes = buffer_on(storage, sizeof storage);
    parcel_encode(&(parcel){PARCEL_BARRIER, .committed_ms = cluster_now_ms(d->cluster)}, &bytes);
    subject to = subject_of_entry(stream_of(d), d->token, NO_WEIGHT);
    request->patience_ms = COURIER_PATIENCE_MS;
    courier_send(&d->cluster->courier, request, (nats_outgoing){to.text, buffer_slice(&bytes)});
}

static void on_probe_stored(courier_request *request, const nats_message *message) {
    depot *d = CONTAINER_OF(request, depot, follower.probe);
    if (cluster_read(d->cluster, message).code) d->follower.probed_ms = 0;
}

void follower_probe(depot *d) {
    follower *f = &d->follower;
    if (!depot_is_owned(d) || d->roster.known_until_ms < f->probed_ms) return;
    courier_cancel(&d->cluster->courier, &f->probe);
    f->probed_ms = cluster_now_ms(d->cluster);
    store_barrier(d, &f->probe);
}

static void create_consumer(depot *d) {
    cluster *c = d->cluster;
    follower *f = &d->follower;
    const stream_names *stream = stream_of(d);
    /* No destination's token has a "~". */
    snprintf(f->name, sizeof f->name, "%" PRIx64 "~%" PRIx64, (uint64_t)c->node, (uint64_t)cluster_stamp(c));
    f->consumer.name.key = slice_of(f->name);
    f->last_delivery = 0;
    /* It may be placed on a server that has just died. The next one probably is not. */
    f->request.patience_ms = f->creations++ % 4 == 3 ? COURIER_PATIENCE_MS : FIRST_PATIENCE_MS;
    if (!(f->listening = courier_listen(&c->courier, &f->consumer))) return;
    cluster_ask(
        c, &f->request, subject_of_consumer_api(stream, "CONSUMER.CREATE", f->name),
        api_request_of("{\"stream_name\":\"%s\",\"config\":{\"name\":\"%s\",\"filter_subject\":\"%s%s.*\","
                       "\"deliver_policy\":\"by_start_sequence\",\"opt_start_seq\":%" PRIu64 ","
                       "\"ack_policy\":\"none\",\"mem_storage\":true,\"num_replicas\":1,"
                       "\"inactive_threshold\":%d000000}}",
                       stream->name, f->name, stream->prefix, d->token, f->last_seen + 1, IDLE_CONSUMER_MS));
}

void follower_tick(depot *d) {
    follower *f = &d->follower;
    if (f->resting_until_ms && clock_coarse_ms() >= f->resting_until_ms) {
        f->resting_until_ms = 0;
        depot_wake(d);
    }
    if (!d->lease.held || f->resting_until_ms || courier_is_busy(&f->request) ||
        courier_is_busy(&f->consumer.pull))
        return;
    if (!f->barrier)
        store_barrier(d, &f->request);
    else if (!f->created)
        create_consumer(d);
    else
        courier_pull(&d->cluster->courier, &f->consumer, (pull_request){MOST_PER_PULL, SIZE_MAX, WATCH_MS});
}

/* ---- Bodies that the roster had no room for ---- */

typedef struct {
    courier_request request;
    list_link link;
    depot *depot;
    uint64_t order, sequence;
} body_request;

static void end_body_request(body_request *b) {
    courier_cancel(&b->depot->cluster->courier, &b->request);
    list_remove(&b->depot->follower.body_requests, &b->link);
    free(b);
}

static void on_body(courier_request *request, const nats_message *message) {
    body_request *b = CONTAINER_OF(request, body_request, request);
    depot *d = b->depot;
    roster_row *row = roster_find(&d->roster, b->order);
    bool wanted = row && row->sequence == b->sequence;
    end_body_request(b);
    depot_wake(d);
    if (!wanted) return;
    api_answer answer = cluster_read(d->cluster, message);
    stored_message stored;
    if (answer.code == JETSTREAM_NO_MESSAGE)
        roster_forget(&d->roster, row->order);
    else if (answer.code || !api_message(&answer, &d->cluster->scratch, &stored) ||
             !roster_cache(&d->roster, row, stored.data))
        d->follower.resting_until_ms = clock_coarse_ms() + AGAIN_MS;
}

bool follower_has_bodies(roster_row *row) {
    for (roster_row *member = NULL; (member = roster_next_member(row, member));) {
        if (!member->cached.len) return false;
    }
    return true;
}

static void request_bodies(depot *d, roster_row *row) {
    for (roster_row *member = NULL; (member = roster_next_member(row, member));) {
        body_request *b = member->cached.len ? NULL : malloc(sizeof *b);
        if (!b) continue;
        *b = (body_request){{on_body, .bulk = true}, .depot = d, member->order, member->sequence};
        list_append(&d->follower.body_requests, &b->link);
        cluster_ask(d->cluster, &b->request, subject_of_api(stream_of(d), "STREAM.MSG.GET"),
                    api_get(member->sequence));
    }
}

bool follower_load_bodies(depot *d, const queue_fetch *fetch) {
    follower *f = &d->follower;
    roster_row *row = roster_first(&d->roster, fetch);
    if (!row || follower_has_bodies(row) || f->resting_until_ms) return false;
    if (f->body_requests.first) return true;

    roster_row *taken[MOST_BODIES];
    size_t count = 0;
    for (uint64_t bytes = 0; row && count < MOST_BODIES && bytes < MOST_BODY_BYTES;
         row = roster_first(&d->roster, fetch)) {
        request_bodies(d, row);
        bytes += roster_bytes(row);
        roster_take(&d->roster, taken[count++] = row);
    }
    while (count)
        roster_put_back(&d->roster, taken[--count]);
    return f->body_requests.first != NULL;
}

/* ---- The whole ---- */

static void discard(roster *r, uint64_t sequence, int64_t weight, uint64_t order) {
    removal_of_row(CONTAINER_OF(r, depot, roster), sequence, weight, order);
}

static void release_blob(roster *r, uint64_t blob, int64_t stamp) {
    removal_of_blob_name(CONTAINER_OF(r, depot, roster), blob, stamp);
}

void follower_init(depot *d) {
    d->follower.consumer =
        (courier_consumer){stream_of(d)->name, .deliver = on_delivery, .pulled = on_pulled};
    d->follower.request.done = on_step;
    d->follower.probe.done = on_probe_stored;
    d->roster = (roster){discard, release_blob, &d->cluster->cached_bytes};
}

void follower_stop(depot *d) {
    follower *f = &d->follower;
    forsake_consumer(d);
    list_each (link, &f->body_requests)
        end_body_request(CONTAINER_OF(link, body_request, link));
    courier_cancel(&d->cluster->courier, &f->probe);
    f->probed_ms = 0;
    f->barrier = f->last_seen = f->last_stored = 0;
}
