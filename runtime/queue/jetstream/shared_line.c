/* A destination's plain entries. All nodes pull from one durable consumer, which hands a message to another
 * node unless this one keeps saying that it is at work on it. */
#include "queue/jetstream/cluster.h"

enum {
    MOST_PER_PULL = 4096,
    MOST_UNACKNOWLEDGED = 1000000,
    OWN_WRITE_MS = 500, /* What this node stored has been taken by another, unless it comes by then. */
    SPARE_MS = 2000,    /* Spares that no fetch has touched for this long go back. */
};

static const stream_names *stream_of(const depot *d) {
    return &d->cluster->streams[STREAM_LINE];
}

static void rest(depot *d) {
    d->line.resting_until_ms = clock_coarse_ms() + AGAIN_MS;
}

static bool is_resting(const depot *d) {
    return clock_coarse_ms() < d->line.resting_until_ms;
}

/* ---- What this node holds ---- */

static receipt *find(const depot *d, uint64_t sequence) {
    map_entry *found = map_find(&d->line.by_sequence, (slice){(const char *)&sequence, sizeof sequence});
    return found ? CONTAINER_OF(found, receipt, by_sequence) : NULL;
}

static bool is_spare(const depot *d, const receipt *r) {
    return heap_holds(&d->line.spares, &r->spare);
}

bool shared_line_is_fetched(const depot *d, uint64_t sequence) {
    const receipt *r = find(d, sequence);
    return r && !is_spare(d, r);
}

/* Without memory for it, the server sends it again later. */
static void add_spare(depot *d, receipt *r, int64_t extended_ms) {
    shared_line *line = &d->line;
    if (!r) return;
    r->by_sequence.key = (slice){(const char *)&r->sequence, sizeof r->sequence};
    if (!map_add(&line->by_sequence, &r->by_sequence)) {
        receipt_free(r);
        return;
    }
    if (!line->spare_count++) line->taken_ms = clock_coarse_ms();
    line->spare_bytes += r->parcel.body.len;
    r->extended_ms = extended_ms;
    r->spare.order = r->sequence;
    heap_insert(&line->spares, &r->spare);
    list_append(&line->held, &r->link);
}

void shared_line_take(depot *d, receipt *spare) {
    heap_remove(&d->line.spares, &spare->spare);
    d->line.spare_count--;
    d->line.spare_bytes -= spare->parcel.body.len;
    d->line.taken_ms = clock_coarse_ms();
}

static void let_go(depot *d, receipt *r) {
    if (is_spare(d, r)) shared_line_take(d, r);
    map_remove(&d->line.by_sequence, &r->by_sequence);
    list_remove(&d->line.held, &r->link);
}

void shared_line_give_back(depot *d, receipt *fetched) {
    let_go(d, fetched);
    add_spare(d, receipt_create(d, fetched->sequence, fetched->bytes, slice_of(fetched->ack)),
              fetched->extended_ms);
    depot_wake(d);
}

static void shed(depot *d, bool wait) {
    for (receipt *spare; (spare = shared_line_first(d)); receipt_free(spare)) {
        let_go(d, spare);
        if (wait && !d->line.spare_count)
            nats_client_send_and_wait(d->cluster->courier.client, spare->ack, "-NAK");
        else
            courier_tell(&d->cluster->courier, spare->ack, SLICE("-NAK"));
        d->line.dry = false;
    }
}

/* ---- Acknowledging ---- */

/* The consumer takes acknowledgements in order, so its answer to a last word confirms them all. */
static void flush_acks(task *t) {
    depot *d = CONTAINER_OF(t, depot, line.flush);
    shared_line *line = &d->line;
    if (courier_is_busy(&line->confirmation)) return;
    if (!line->unconfirmed_count) {
        buffer emptied = line->unconfirmed;
        buffer_clear(&emptied);
        line->unconfirmed = line->acks;
        line->unconfirmed_count = line->ack_count;
        line->acks = emptied;
        line->ack_count = 0;
    }
    const char *last = NULL;
    for (slice rest = buffer_slice(&line->unconfirmed); rest.len;) {
        last = slice_cut(&rest, '\0').ptr;
        courier_tell(&d->cluster->courier, last, (slice){0});
    }
    if (last) courier_send(&d->cluster->courier, &line->confirmation, (nats_outgoing){last, SLICE("+WPI")});
}

static void on_confirmed(courier_request *request, const nats_message *answer) {
    depot *d = CONTAINER_OF(request, depot, line.confirmation);
    if (!answer) return;
    d->removals_ended += d->line.unconfirmed_count;
    d->line.unconfirmed_count = 0;
    flush_acks(&d->line.flush);
    if (d->fetch) depot_wake(d);
}

static void acknowledge(depot *d, const char *ack) {
    shared_line *line = &d->line;
    size_t before = line->acks.len;
    buffer_add(&line->acks, (slice){ack, strlen(ack) + 1});
    if (line->acks.len == before) return;
    line->ack_count++;
    d->removals_begun++;
    if (!line->unconfirmed_count) loop_defer(d->cluster->courier.loop, &line->flush);
}

void shared_line_acknowledge(depot *d, receipt *settled) {
    let_go(d, settled);
    depot_count(d, STREAM_LINE, parcel_weight(settled->parcel.body.len), -1);
    acknowledge(d, settled->ack);
}

void shared_line_forget(depot *d, uint64_t sequence) {
    if (sequence == d->line.last_stored) d->line.last_stored = 0;
    receipt *r = find(d, sequence);
    if (!r || !is_spare(d, r)) return;
    let_go(d, r);
    acknowledge(d, r->ack);
    receipt_free(r);
}

/* ---- The consumer ---- */

static void on_created(courier_request *request, const nats_message *message) {
    depot *d = CONTAINER_OF(request, depot, line.creation);
    cluster *c = d->cluster;
    api_answer answer = cluster_read(c, message);
    d->line.created = !answer.code;
    if (answer.code) rest(d);
    if (answer.code && answer.code != JETSTREAM_SILENT && answer.code != JETSTREAM_NOT_READY)
        log_limited(c->queue.log, LOG_LEVEL_ERROR, d->destination.name.key,
                    "cannot read the backlog of \"%s\" from the stream %s: %.*s", d->destination.name.key.ptr,
                    stream_of(d)->name, SLICE_ARG(answer.cause));
    depot_wake(d);
}

static void on_described(courier_request *request, const nats_message *message) {
    depot *d = CONTAINER_OF(request, depot, line.creation);
    if (cluster_read(d->cluster, message).code != JETSTREAM_NO_CONSUMER) {
        on_created(request, message);
        return;
    }
    const stream_names *stream = stream_of(d);
    request->done = on_created;
    cluster_ask(
        d->cluster, request, subject_of_consumer_api(stream, "CONSUMER.DURABLE.CREATE", d->token),
        api_request_of("{\"stream_name\":\"%s\",\"config\":{\"durable_name\":\"%s\",\"filter_subject\":"
                       "\"%s%s.*\",\"ack_policy\":\"explicit\",\"ack_wait\":%d000000,"
                       "\"max_ack_pending\":%d}}",
                       stream->name, d->token, stream->prefix, d->token, TAKEOVER_MS, MOST_UNACKNOWLEDGED));
}

static void on_delivery(courier_consumer *consumer, const courier_delivery *delivery) {
    depot *d = CONTAINER_OF(consumer, depot, line.consumer);
    const nats_message *message = delivery->message;
    d->line.last_seen = MAX(d->line.last_seen, delivery->sequence);
    if (find(d, delivery->sequence)) return;
    receipt *r = receipt_create(d, delivery->sequence, message->data, message->reply);
    parcel unread;
    if (!r && !parcel_decode(message->data, &unread))
        log_limited(d->cluster->queue.log, LOG_LEVEL_ERROR, d->destination.name.key,
                    "message %llu of the stream %s is not in this weir's format, and stays there",
                    (unsigned long long)delivery->sequence, stream_of(d)->name);
    add_spare(d, r, clock_coarse_ms());
    if (!courier_is_busy(&consumer->pull)) depot_wake(d);
}

static void on_pulled(courier_consumer *consumer, pull_end end) {
    depot *d = CONTAINER_OF(consumer, depot, line.consumer);
    shared_line *line = &d->line;
    line->dry = end != PULL_FULL;
    if (line->watching && !consumer->received) line->last_stored = 0;
    if (end == PULL_FAILED) {
        log_write(d->cluster->queue.log, LOG_LEVEL_DEBUG, "a pull for \"%s\" failed",
                  d->destination.name.key.ptr);
        line->created = false;
        rest(d);
    }
    depot_wake(d);
}

void shared_line_init(depot *d) {
    d->line.consumer = (courier_consumer){stream_of(d)->name, .deliver = on_delivery, .pulled = on_pulled};
    d->line.confirmation.done = on_confirmed;
    d->line.flush.run = flush_acks;
}

/* ---- Pulling ---- */

static bool listen_once(depot *d) {
    courier_consumer *consumer = &d->line.consumer;
    if (consumer->name.key.len) return true;
    consumer->name.key = slice_of(d->token);
    if (!courier_listen(&d->cluster->courier, consumer)) consumer->name.key.len = 0;
    return consumer->name.key.len > 0;
}

/* Returns whether anything is under way. */
static bool pull(depot *d, const queue_fetch *fetch, int64_t wait_ms) {
    shared_line *line = &d->line;
    if (courier_is_busy(&line->creation)) return true;
    if (is_resting(d) || !listen_once(d)) return false;
    if (!line->created) {
        line->creation.done = on_described;
        cluster_ask(d->cluster, &line->creation,
                    subject_of_consumer_api(stream_of(d), "CONSUMER.INFO", d->token), (api_request){""});
        return true;
    }
    line->watching = wait_ms > 0;
    d->fetch_pulled = true;
    courier_pull(&d->cluster->courier, &line->consumer,
                 (pull_request){MIN(fetch->max_count - line->spare_count, (size_t)MOST_PER_PULL),
                                fetch->max_bytes - line->spare_bytes, wait_ms, .until_dry = true});
    return true;
}

static bool has_enough(const shared_line *line, const queue_fetch *fetch) {
    return line->spare_count >= fetch->max_count ||
           (line->spare_count && line->spare_bytes >= fetch->max_bytes);
}

/* A fetch that waits is stirred by whatever comes later. One that does not gets all that was stored before.
 */
bool shared_line_fill(depot *d, const queue_fetch *fetch) {
    shared_line *line = &d->line;
    if (has_enough(line, fetch)) return false;
    bool expecting = !fetch->wait && line->last_seen < line->last_stored;
    if (courier_is_busy(&line->consumer.pull)) return !line->watching || line->consumer.received || expecting;
    if (expecting) return pull(d, fetch, OWN_WRITE_MS);
    return !(line->dry && (fetch->wait || d->fetch_pulled)) && pull(d, fetch, 0);
}

void shared_line_watch(depot *d, const queue_fetch *fetch) {
    if (!d->line.spare_count && !courier_is_busy(&d->line.consumer.pull)) pull(d, fetch, WATCH_MS);
}

/* ---- As time passes ---- */

void shared_line_tick(depot *d) {
    shared_line *line = &d->line;
    int64_t now_ms = clock_coarse_ms();
    if (line->unconfirmed_count && d->cluster->queue.healthy) flush_acks(&line->flush);
    if (line->resting_until_ms && !is_resting(d)) {
        line->resting_until_ms = 0;
        depot_wake(d);
    }
    if (!d->fetch && !courier_is_busy(&line->consumer.pull) && now_ms - line->taken_ms > SPARE_MS)
        shed(d, false);
    list_each (link, &line->held) {
        receipt *r = CONTAINER_OF(link, receipt, link);
        if (now_ms - r->extended_ms < TAKEOVER_MS / 4) continue;
        r->extended_ms = now_ms;
        courier_tell(&d->cluster->courier, r->ack, SLICE("+WPI"));
    }
}

void shared_line_close(depot *d) {
    shed(d, true);
    loop_cancel(&d->line.flush);
    map_free(&d->line.by_sequence);
    buffer_free(&d->line.acks);
    buffer_free(&d->line.unconfirmed);
}
