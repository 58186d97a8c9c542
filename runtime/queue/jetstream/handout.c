/* Answering a fetch from the shared line and the roster, oldest first. */
#include "queue/jetstream/cluster.h"

static receipt *take_row(depot *d, roster_row *row) {
    receipt *first = NULL, *last = NULL;
    for (roster_row *member = NULL; (member = roster_next_member(row, member));) {
        receipt *r =
            member->cached.len ? receipt_create(d, member->sequence, member->cached, (slice){0}) : NULL;
        if (!r) {
            receipt_free(first);
            return NULL;
        }
        if (last) last->item.entry.next = &r->item.entry;
        if (!first) first = r;
        last = r;
    }
    if (!first) return NULL;
    first->row = row;
    first->item.complete = row->is_part && row->strand->parts >= row->needed;
    first->item.attempts = row->attempts;
    first->item.tries = row->tries;
    first->item.since_ms = row->since_ms;
    roster_take(&d->roster, row);
    list_append(&d->row_receipts, &first->link);
    return first;
}

static receipt *take_spare(depot *d, receipt *spare) {
    shared_line_take(d, spare);
    spare->item.since_ms = spare->parcel.since_ms;
    return spare;
}

static void gather(depot *d, queue_fetch *fetch, bool with_rows) {
    int64_t held_ms = notice_held_ms(&d->notice, cluster_now_ms(d->cluster));
    queue_item **end = &fetch->items;
    for (uint64_t bytes = 0; fetch->count < fetch->max_count; fetch->count++) {
        receipt *spare = fetch->groups ? NULL : shared_line_first(d);
        if (spare && fetch->since_at_most_ms && spare->parcel.since_ms + held_ms > fetch->since_at_most_ms)
            spare = NULL;
        roster_row *row = with_rows ? roster_first(&d->roster, fetch) : NULL;
        if (row && spare && spare->parcel.stamp < row->stamp) row = NULL;
        if (!row && !spare) return;
        bytes += row ? roster_bytes(row) : spare->parcel.body.len;
        if (fetch->count && bytes > fetch->max_bytes) return;
        receipt *r = row ? take_row(d, row) : take_spare(d, spare);
        if (!r) return;
        r->item.since_ms += held_ms;
        d->fetched++;
        *end = &r->item;
        end = &r->item.next;
    }
}

static bool should_wait(depot *d, const queue_fetch *fetch) {
    if (clock_coarse_ms() >= d->fetch_deadline_ms || !d->cluster->queue.healthy) return false;
    bool filling = !fetch->groups && shared_line_fill(d, fetch);
    if (lease_is_awaited(d)) return true;
    if (!fetch->wait && !(depot_has_caught_up(d, d->fetch_removals, d->fetch_rows) &&
                          depot_has_closed_windows(d, d->fetch_began_ms)))
        return true;
    return (depot_is_owned(d) && follower_load_bodies(d, fetch)) || filling;
}

void handout_serve(task *t) {
    depot *d = CONTAINER_OF(t, depot, serve);
    queue_fetch *fetch = d->fetch;
    if (!fetch) {
        queue_destination_stir(&d->destination);
        return;
    }
    int64_t next_due_ms = QUEUE_NEVER;
    if (d->listed && !d->notice.paused) {
        next_due_ms = depot_advance(d);
        if (should_wait(d, fetch)) return;
        bool owned = depot_is_owned(d);
        gather(d, fetch, owned);
        if (fetch->wait && !fetch->groups) shared_line_watch(d, fetch);
        if (owned && !fetch->count && roster_first(&d->roster, fetch))
            next_due_ms = cluster_now_ms(d->cluster) + AGAIN_MS;
    }
    d->fetch = NULL;
    queue_fetch_answer(fetch, next_due_ms);
}

static void on_arrival(task *t) {
    queue_fetch *fetch = CONTAINER_OF(t, queue_fetch, internal.task);
    depot *d = depot_of(cluster_of(fetch->internal.owner), fetch->destination);
    d->fetch = fetch;
    d->fetch_began_ms = cluster_now_ms(d->cluster);
    d->fetch_deadline_ms = clock_coarse_ms() + CATCH_UP_MS;
    d->fetch_removals = d->removals_begun;
    d->fetch_rows = d->follower.last_stored;
    d->fetch_pulled = false;
    loop_cancel(&d->serve);
    handout_serve(&d->serve);
}

void handout_start(queue *q, queue_fetch *fetch) {
    fetch->internal.task.run = on_arrival;
    loop_post(cluster_of(q)->courier.loop, &fetch->internal.task);
}
