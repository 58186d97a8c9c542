/* The whole cluster's counts, from the census and the board. While JetStream is away, they are the last
 * known. */
#include <stdlib.h>

#include "queue/jetstream/blocking.h"

typedef struct {
    queue_stats stats;
    bool holds[STREAM_DEAD];
} entry_stats;

typedef struct {
    cluster *cluster;
    entry_stats *all;
    size_t count, capacity;
    bool failed;
} stats_list;

static entry_stats stats_of(depot *d) {
    const notice *n = &d->notice;
    holding backlog = depot_backlog(d);
    bool has_rows = d->holdings[STREAM_ROWS].count > 0;
    queue_stats s = {
        .destination = &d->destination,
        .backlog = (uint64_t)backlog.count,
        .bytes = (uint64_t)backlog.bytes,
        .fetched = d->fetched,
        .dead = (uint64_t)MAX(d->holdings[STREAM_DEAD].count, 0),
        .open_groups = has_rows ? (uint64_t)n->open_groups : 0,
        .oldest_ms = has_rows ? n->oldest_row_ms : 0,
        .delivered = (uint64_t)(n->totals.delivered + d->reporting.delivered + d->unreported.delivered),
        .dropped = (uint64_t)(n->totals.dropped + d->reporting.dropped + d->unreported.dropped),
        .replaced_parts = (uint64_t)n->totals.replaced_parts,
        .paused = n->paused,
        .parked = !n->declared && !d->listed,
        .join = n->join,
    };
    for (size_t i = 0; i < d->fetched_by.count; i++) {
        if (d->fetched_by.of[i].node != d->cluster->node) s.fetched += (uint64_t)d->fetched_by.of[i].value;
    }
    return (entry_stats){s, {d->holdings[STREAM_LINE].count > 0, has_rows}};
}

static void collect(void *argument) {
    stats_list *l = argument;
    depots_each(d, l->cluster) {
        entry_stats s = stats_of(d);
        if (s.stats.parked && !s.stats.backlog && !s.stats.dead) continue;
        l->failed |= !array_reserve(&l->all, &l->capacity, l->count + 1, sizeof *l->all);
        if (!l->failed) l->all[l->count++] = s;
    }
}

static void find_oldest(cluster *c, entry_stats *s) {
    arena memory = {0};
    for (stream_id stream = 0; stream < STREAM_DEAD && c->queue.healthy; stream++) {
        stock_reader reader = {stream, s->stats.destination};
        error ignored;
        if (!s->holds[stream] || !stock_read_page(c, &reader, &memory, &ignored) || !reader.count) continue;
        int64_t first_ms = reader.page[0].parcel.committed_ms;
        if (!s->stats.oldest_ms || first_ms < s->stats.oldest_ms) s->stats.oldest_ms = first_ms;
    }
    arena_free(&memory);
}

static int compare_names(const void *a, const void *b) {
    return slice_compare(((const entry_stats *)a)->stats.destination->name.key,
                         ((const entry_stats *)b)->stats.destination->name.key);
}

bool jetstream_visit_stats(queue *q, void (*visit)(void *, const queue_stats *), void *context, error *err) {
    cluster *c = cluster_of(q);
    cluster_catch_up(c);
    if (q->healthy && !(board_sync(c, (board_wish){0}, err) && headcount_take(c, err)))
        cluster_fall_ill(c, slice_of(err->message));
    stats_list l = {c};
    loop_call(c->courier.loop, collect, &l);
    if (l.count) qsort(l.all, l.count, sizeof *l.all, compare_names);
    for (size_t i = 0; i < l.count && !l.failed; i++) {
        find_oldest(c, &l.all[i]);
        visit(context, &l.all[i].stats);
    }
    free(l.all);
    return !l.failed || error_no_memory(err);
}
