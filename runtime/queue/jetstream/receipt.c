/* Fetched items, and what settling does to them. */
#include <stdlib.h>

#include "queue/jetstream/cluster.h"

receipt *receipt_create(depot *d, uint64_t sequence, slice bytes, slice ack) {
    receipt *r = malloc(sizeof *r + bytes.len + ack.len + 1);
    if (!r) return NULL;
    char *copy = (char *)(r + 1);
    *r = (receipt){.bytes = {copy, bytes.len}, .sequence = sequence};
    if (bytes.len) memcpy(copy, bytes.ptr, bytes.len);
    if (ack.len) r->ack = memcpy(copy + bytes.len, ack.ptr, ack.len);
    copy[bytes.len + ack.len] = '\0';
    if (!parcel_decode(r->bytes, &r->parcel)) {
        free(r);
        return NULL;
    }
    r->item.entry = parcel_entry(&r->parcel, &d->destination, &r->part);
    return r;
}

void receipt_free(receipt *first) {
    for (receipt *r = first, *next; r; r = next) {
        next = receipt_next_part(r);
        free(r);
    }
}

static void settle_in_line(depot *d, receipt *r, queue_verdict verdict) {
    if (verdict == QUEUE_RELEASE && !r->rewritten) {
        shared_line_give_back(d, r);
        return;
    }
    shared_line_acknowledge(d, r);
    if (r->parcel.blob.len && !r->rewritten)
        removal_of_blob_name(d, parcel_blob_hash(r->parcel.blob), r->parcel.stamp);
}

static void settle_row(depot *d, receipt *r, queue_verdict verdict) {
    list_remove(&d->row_receipts, &r->link);
    if (!r->row) return;
    if (verdict == QUEUE_RETRY || verdict == QUEUE_RELEASE) {
        roster_put_back(&d->roster, r->row);
        depot_wake(d);
    } else {
        roster_remove(&d->roster, r->row);
    }
}

void receipt_settle(depot *d, receipt *settled, queue_verdict verdict) {
    d->fetched--;
    /* One that has lapsed is counted by whoever fetches it next. */
    for (const receipt *r = receipt_has_lapsed(settled) ? NULL : settled; r; r = receipt_next_part(r)) {
        d->unreported.delivered += verdict == QUEUE_DELIVERED;
        d->unreported.dropped += verdict == QUEUE_DROPPED;
    }
    if (settled->ack)
        settle_in_line(d, settled, verdict);
    else
        settle_row(d, settled, verdict);
}

void *receipts_before_callback(queue *q, queue_commit *commit) {
    (void)q;
    receipt *done = NULL;
    for (const queue_transaction *t = commit->transactions; t; t = t->next) {
        for (const queue_settlement *s = t->settlements; s && t->outcome == QUEUE_STORED; s = s->next) {
            receipt_of(s->item)->next_done = done;
            done = receipt_of(s->item);
        }
    }
    return done;
}

void receipts_after_callback(void *held) {
    for (receipt *r = held, *next; r; r = next) {
        next = r->next_done;
        receipt_free(r);
    }
}

static void reclaim_all(depot *d, list *receipts) {
    list_link *last = receipts->last; /* What is given back joins the list again. */
    list_each (link, receipts) {
        receipt *r = CONTAINER_OF(link, receipt, link);
        bool was_last = link == last;
        if (!heap_holds(&d->line.spares, &r->spare)) {
            receipt_settle(d, r, QUEUE_RELEASE);
            receipt_free(r);
        }
        if (was_last) return;
    }
}

void receipts_reclaim(depot *d) {
    reclaim_all(d, &d->line.held);
    reclaim_all(d, &d->row_receipts);
}
