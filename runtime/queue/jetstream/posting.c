/* A commit on its way into JetStream.
 *
 * Its marks are read. Then its transactions are admitted, in the order of all commits, and their messages are
 * published without waiting for each other. Once a transaction's messages are all acknowledged, its items are
 * settled and its mark is set. If one is not, it is QUEUE_UNAVAILABLE, and the others stay where they are. */
#include <stdlib.h>

#include "queue/jetstream/cluster.h"

typedef struct posting posting;

/* One transaction. */
typedef struct {
    posting *posting;
    queue_transaction *transaction;
    shared_mark *mark;
    size_t awaited; /* Answers. */
    depot *crowded; /* A join whose holder has no room for it. */
    bool failed, owns_mark;
} deal;

struct posting {
    list_link link;
    cluster *cluster;
    queue_commit *commit;
    arena memory;
    int64_t arrived_ms, deadline_ms, now_ms;
    size_t count, admitted, unfinished;
    deal deals[];
};

/* One message, or one question. */
typedef struct {
    courier_request request;
    deal *deal;
    depot *depot;
    stream_id stream;
    int64_t weight;
    receipt *retried;
} dispatch;

stream_id parcel_stream(const parcel *p) {
    return p->key.len || p->kind != PARCEL_ENTRY || p->due_ms > p->committed_ms ? STREAM_ROWS : STREAM_LINE;
}

static dispatch *dispatch_create(deal *dl, depot *d, void (*done)(courier_request *, const nats_message *)) {
    dispatch *made = arena_alloc(&dl->posting->memory, sizeof *made);
    dl->failed |= !made;
    if (!made) return NULL;
    *made = (dispatch){{done, .bulk = true}, dl, d, STREAM_STATE, NO_WEIGHT};
    dl->awaited++;
    return made;
}

/* ---- Finishing ---- */

static void posting_step_down(posting *p) {
    if (--p->unfinished) return;
    queue_commit_finish(p->commit);
    arena_free(&p->memory);
    free(p);
}

static void deal_finish(deal *dl, queue_outcome outcome) {
    cluster *c = dl->posting->cluster;
    dl->transaction->outcome = outcome;
    if (dl->mark && dl->owns_mark) {
        dl->mark->busy = false;
        if (c->postings.first) loop_defer(c->courier.loop, &c->admit);
    }
    mark_release(dl->mark);
    posting_step_down(dl->posting);
}

static void settle_all(cluster *c, const queue_transaction *t) {
    for (const queue_settlement *s = t->settlements; s; s = s->next)
        receipt_settle(depot_of(c, s->item->entry.destination), receipt_of(s->item), s->verdict);
}

/* All else is stored. Without its mark a repeat may get in, which a refusal would only make certain. */
static void on_marked(courier_request *request, const nats_message *message) {
    (void)message;
    deal_finish(CONTAINER_OF(request, dispatch, request)->deal, QUEUE_STORED);
}

static void deal_step_down(deal *dl) {
    if (--dl->awaited) return;
    if (dl->failed) {
        deal_finish(dl, QUEUE_UNAVAILABLE);
        return;
    }
    settle_all(dl->posting->cluster, dl->transaction);
    dispatch *marking = dl->mark ? dispatch_create(dl, NULL, on_marked) : NULL;
    if (marking)
        mark_write(dl->mark, dl->transaction->mark_ms, &marking->request);
    else
        deal_finish(dl, QUEUE_STORED);
}

/* ---- Publishing ---- */

static void on_published(courier_request *request, const nats_message *message) {
    dispatch *sent = CONTAINER_OF(request, dispatch, request);
    depot *d = sent->depot;
    api_answer answer = cluster_read(d->cluster, message);
    uint64_t sequence = answer.code ? 0 : (uint64_t)api_number(answer.root, "seq");
    d->writes--;
    if (sequence) {
        depot_stored(d, sent->stream, sequence);
        if (sent->retried) sent->retried->rewritten = true;
        if (sent->retried && sent->retried->row) sent->retried->row->awaited_sequence = sequence;
    } else {
        depot_count(d, sent->stream, sent->weight, -1);
        cluster_fall_ill(d->cluster,
                         answer.code ? answer.cause : SLICE("something else answers in its place"));
        sent->deal->failed = true;
    }
    if (!d->writes && d->unread_parts) depot_wake(d);
    deal_step_down(sent->deal);
}

static dispatch *publish(deal *dl, depot *d, const char *to, slice data) {
    dispatch *sent = dispatch_create(dl, d, on_published);
    if (!sent) return NULL;
    d->writes++;
    courier_send(&d->cluster->courier, &sent->request, (nats_outgoing){to, data});
    return sent;
}

static void publish_parcel(deal *dl, depot *d, stream_id stream, const parcel *p, receipt *retried) {
    cluster *c = d->cluster;
    if (p->blob.len && !retried)
        publish(dl, d, cluster_blob_subject(c, parcel_blob_hash(p->blob), p->stamp).text, (slice){0});
    buffer_clear(&c->encoded);
    parcel_encode(p, &c->encoded);
    dl->failed |= c->encoded.failed;
    if (dl->failed) return;
    int64_t weight = p->kind == PARCEL_GROUP_RETRY ? NO_WEIGHT : parcel_weight(p->body.len);
    subject to = subject_of_entry(&c->streams[stream], d->token, weight);
    dispatch *sent = publish(dl, d, to.text, buffer_slice(&c->encoded));
    if (!sent) return;
    sent->stream = stream;
    sent->weight = weight;
    sent->retried = retried;
    depot_count(d, stream, weight, 1);
}

static void publish_entry(void *context, const queue_entry *entry) {
    deal *dl = context;
    depot *d = depot_of(dl->posting->cluster, entry->destination);
    parcel p = parcel_of_entry(entry);
    p.stamp = cluster_stamp(d->cluster);
    p.committed_ms = dl->posting->now_ms;
    p.due_ms = time_after_delay(p.committed_ms, entry->delay_ms);
    p.since_ms = p.due_ms - notice_held_ms(&d->notice, p.committed_ms);
    d->unread_parts += entry->part && d->lease.held;
    publish_parcel(dl, d, parcel_stream(&p), &p, NULL);
}

static void publish_letter(deal *dl, const queue_letter *letter) {
    depot *d = depot_of(dl->posting->cluster, letter->entry.destination);
    parcel p = parcel_of_letter(letter);
    p.stamp = cluster_stamp(d->cluster);
    p.committed_ms = dl->posting->now_ms;
    publish_parcel(dl, d, STREAM_DEAD, &p, NULL);
}

static void publish_retry(deal *dl, const queue_settlement *s) {
    receipt *r = receipt_of(s->item);
    if (r->rewritten || receipt_has_lapsed(r)) return;
    depot *d = depot_of(dl->posting->cluster, s->item->entry.destination);
    parcel p = r->parcel;
    if (r->row && r->row->is_part) p = (parcel){PARCEL_GROUP_RETRY, .committed_ms = p.committed_ms};
    if (r->row) p.order = (int64_t)r->row->order;
    if (r->row) p.since_ms = r->row->since_ms;
    p.due_ms = time_after_delay(dl->posting->now_ms, s->delay_ms);
    p.attempts = s->attempts;
    p.tries = s->tries;
    p.outage = s->outage ? cluster_stamp(d->cluster) : 0;
    p.notes = slice_take(s->reason, LONGEST_LABEL);
    publish_parcel(dl, d, STREAM_ROWS, &p, r);
}

/* ---- Admitting ---- */

/* The lease's next holder does such work again, with all that it causes. */
static bool has_lapsed(const queue_transaction *t) {
    for (const queue_settlement *s = t->settlements; s; s = s->next) {
        if (!receipt_has_lapsed(receipt_of(s->item))) return false;
    }
    return t->settlements != NULL;
}

static queue_outcome judge(cluster *c, deal *dl) {
    queue_transaction *t = dl->transaction;
    if (dl->failed || !c->queue.healthy || (dl->mark && dl->mark->unreadable)) return QUEUE_UNAVAILABLE;
    if (dl->mark && dl->mark->end_ms > dl->posting->now_ms) return QUEUE_DUPLICATE;
    if (dl->crowded) {
        t->full = &dl->crowded->destination;
        t->too_many_groups = true;
        return QUEUE_FULL;
    }
    for (const queue_letter *letter = t->letters; letter; letter = letter->next) {
        parcel p = parcel_of_letter(letter);
        if (parcel_size(&p) > c->largest_parcel || !*depot_of(c, letter->entry.destination)->token)
            return QUEUE_TOO_LARGE;
    }
    return room_weigh(c, t, NULL, NULL);
}

static void admit(cluster *c, deal *dl) {
    queue_transaction *t = dl->transaction;
    if (has_lapsed(t)) {
        settle_all(c, t);
        deal_finish(dl, QUEUE_STORED);
        return;
    }
    queue_outcome outcome = judge(c, dl);
    if (outcome != QUEUE_STORED) {
        deal_finish(dl, outcome);
        return;
    }
    if (dl->mark) dl->owns_mark = dl->mark->busy = true;
    dl->awaited = 1;
    dl->failed |= room_weigh(c, t, publish_entry, dl) != QUEUE_STORED;
    for (const queue_letter *letter = t->letters; letter; letter = letter->next)
        publish_letter(dl, letter);
    for (const queue_settlement *s = t->settlements; s; s = s->next) {
        if (s->verdict == QUEUE_RETRY) publish_retry(dl, s);
    }
    deal_step_down(dl);
}

static bool is_ready(cluster *c, const deal *dl) {
    if (dl->awaited) return false;
    if (!c->queue.healthy) return true;
    return !(dl->mark && dl->mark->busy) && (room_is_known(c, dl->transaction, dl->posting->arrived_ms) ||
                                             clock_coarse_ms() >= dl->posting->deadline_ms);
}

void postings_admit(task *t) {
    cluster *c = CONTAINER_OF(t, cluster, admit);
    while (c->postings.first) {
        posting *p = CONTAINER_OF(c->postings.first, posting, link);
        p->now_ms = cluster_now_ms(c);
        for (; p->admitted < p->count; p->admitted++) {
            if (!is_ready(c, &p->deals[p->admitted])) return;
            admit(c, &p->deals[p->admitted]);
        }
        list_remove(&c->postings, &p->link);
        posting_step_down(p);
    }
}

/* ---- Arriving ---- */

/* A holder that does not answer is dead, and its successor's roster takes any number of groups. */
static void on_room_answer(courier_request *request, const nats_message *message) {
    dispatch *asked = CONTAINER_OF(request, dispatch, request);
    if (message && slice_is(message->data, "no")) asked->deal->crowded = asked->depot;
    asked->deal->awaited--;
    depot_wake(asked->depot);
}

static void inquire(cluster *c, deal *dl) {
    const queue_transaction *t = dl->transaction;
    dl->failed = !c->queue.healthy || (t->mark.len && !(dl->mark = mark_hold(c, t->mark)));
    for (const queue_entry *entry = t->appends; entry && !dl->failed; entry = entry->next) {
        depot *d = depot_of(c, entry->destination);
        dispatch *asking = room_is_elsewhere(d, entry) ? dispatch_create(dl, d, on_room_answer) : NULL;
        if (!asking) continue;
        asking->request.bulk = false;
        room_ask(d, entry->key, &asking->request);
    }
}

static void on_arrival(task *t) {
    queue_commit *commit = CONTAINER_OF(t, queue_commit, internal.task);
    cluster *c = cluster_of(commit->internal.owner);
    bool lazy = queue_commit_is_lazy(commit);
    size_t count = 0;
    for (queue_transaction *each = commit->transactions; each; each = each->next, count++) {
        if (lazy) settle_all(c, each);
    }
    posting *p = lazy ? NULL : calloc(1, sizeof *p + count * sizeof(deal));
    if (!p) {
        if (!lazy) queue_commit_set_outcome(commit, QUEUE_UNAVAILABLE);
        queue_commit_finish(commit);
        return;
    }
    p->cluster = c;
    p->commit = commit;
    p->arrived_ms = cluster_now_ms(c);
    p->deadline_ms = clock_coarse_ms() + COURIER_PATIENCE_MS;
    p->unfinished = count + 1;
    for (queue_transaction *each = commit->transactions; each; each = each->next) {
        p->deals[p->count] = (deal){p, each};
        inquire(c, &p->deals[p->count++]);
    }
    list_append(&c->postings, &p->link);
    postings_admit(&c->admit);
}

void posting_start(queue *q, queue_commit *commit) {
    commit->internal.task.run = on_arrival;
    loop_post(cluster_of(q)->courier.loop, &commit->internal.task);
}
