/* Peeking at, moving, purging and exporting a backlog. Each first lists the messages, to put the two streams
 * in one order. Only what this node has fetched is known to be out. */
#include <stdlib.h>

#include "base/hash.h"
#include "queue/jetstream/blocking.h"

enum { FEWEST_ROWS_LISTED = 1000 }; /* For a peek. The oldest row may have been stored again since. */

typedef struct {
    stream_id stream;
    bool fetched, behind_key, is_part;
    uint64_t sequence, order;
    int64_t stamp;
    uint64_t key; /* A hash, or 0 unless it takes turns. */
} listed;

typedef struct {
    cluster *cluster;
    queue_destination *destination;
    listed *all;
    size_t count, capacity;
    arena memory;
    stock_item step[STOCK_STEP];
    size_t step_count;
} inventory;

static listed listing_of(const stock_item *item) {
    const parcel *p = &item->parcel;
    return (listed){item->stream,
                    .is_part = p->kind == PARCEL_PART,
                    .sequence = item->sequence,
                    .order = p->order ? (uint64_t)p->order : item->sequence,
                    .stamp = p->stamp,
                    .key = p->key.len ? hash_bytes(0, p->key) | 1 : 0};
}

static bool list_stream(inventory *v, stream_id stream, size_t most, error *err) {
    /* What comes meanwhile is left, or there might be no end. */
    api_answer info = cluster_call(v->cluster, stream, "STREAM.INFO", (api_request){""}, &v->memory);
    if (info.code) return api_fail(&info, err);
    uint64_t last = (uint64_t)api_number(json_member(info.root, SLICE("state")), "last_seq");
    stock_reader reader = {stream, v->destination};
    do {
        arena_reset(&v->memory);
        if (!stock_read_page(v->cluster, &reader, &v->memory, err)) return false;
        if (!array_reserve(&v->all, &v->capacity, v->count + STOCK_STEP, sizeof *v->all))
            return error_no_memory(err);
        for (size_t i = 0; i < reader.count && most && reader.page[i].sequence <= last; i++, most--)
            v->all[v->count++] = listing_of(&reader.page[i]);
    } while (reader.count && most && reader.after < last);
    return true;
}

static int compare_numbers(uint64_t a, uint64_t b) {
    return (a > b) - (a < b);
}

static int by_key(const void *a, const void *b) {
    const listed *first = a, *second = b;
    return first->key != second->key ? compare_numbers(first->key, second->key)
                                     : compare_numbers(first->order, second->order);
}

static int by_age(const void *a, const void *b) {
    const listed *first = a, *second = b;
    return first->stamp != second->stamp ? compare_numbers((uint64_t)first->stamp, (uint64_t)second->stamp)
                                         : compare_numbers(first->order, second->order);
}

/* Parts come last, with each key's together. */
static int by_moving_order(const void *a, const void *b) {
    const listed *first = a, *second = b;
    if (first->is_part != second->is_part) return first->is_part - second->is_part;
    return first->is_part ? by_key(a, b) : by_age(a, b);
}

static void note_fetched(void *argument) {
    inventory *v = argument;
    depot *d = depot_of(v->cluster, v->destination);
    for (listed *l = v->all; l < v->all + v->count; l++) {
        const roster_row *row = l->stream == STREAM_ROWS ? roster_find(&d->roster, l->order) : NULL;
        if (row && row->is_part && row->strand) row = roster_row_at(row->strand->rows.first);
        l->fetched = l->stream == STREAM_ROWS ? row && row->fetched : shared_line_is_fetched(d, l->sequence);
    }
}

static bool take_inventory(inventory *v, size_t most, error *err) {
    cluster_catch_up(v->cluster);
    if (!list_stream(v, STREAM_LINE, most, err) ||
        !list_stream(v, STREAM_ROWS, MAX(most, (size_t)FEWEST_ROWS_LISTED), err))
        return false;
    if (!v->count) return true;
    /* Within a key the stream's order counts, whatever the nodes' clocks said. */
    qsort(v->all, v->count, sizeof *v->all, by_key);
    for (listed *l = v->all + 1; l < v->all + v->count; l++) {
        l->behind_key = l->key && l->key == l[-1].key;
        if (l->behind_key) l->stamp = MAX(l->stamp, l[-1].stamp);
    }
    qsort(v->all, v->count, sizeof *v->all, by_age);
    v->count = MIN(v->count, most);
    loop_call(v->cluster->courier.loop, note_fetched, v);
    return true;
}

/* Reads the step that begins at `first`. */
static bool read_step(inventory *v, size_t first, bool with_fetched, error *err) {
    arena_reset(&v->memory);
    v->step_count = MIN(v->count - first, (size_t)STOCK_STEP);
    for (size_t i = 0; i < v->step_count; i++) {
        const listed *l = &v->all[first + i];
        v->step[i] = (stock_item){l->stream, with_fetched || !l->fetched ? l->sequence : 0};
    }
    return stock_read(v->cluster, v->step, v->step_count, &v->memory, err);
}

static void inventory_free(inventory *v) {
    free(v->all);
    arena_free(&v->memory);
}

static queue_waiting waiting_of(const stock_item *item, const listed *l, queue_part *part) {
    const parcel *p = &item->parcel;
    return (queue_waiting){.entry = parcel_entry(p, item->destination, part),
                           .committed_ms = p->committed_ms,
                           .due_ms = p->due_ms,
                           .attempts = (uint32_t)p->attempts,
                           .fetched = l->fetched,
                           .behind_key = l->behind_key && !l->is_part,
                           .reason = p->notes};
}

bool jetstream_peek(queue *q, queue_destination *destination, size_t max_count,
                    void (*visit)(void *, const queue_waiting *), void *context, error *err) {
    inventory v = {cluster_of(q), destination};
    bool ok = take_inventory(&v, max_count, err);
    for (size_t first = 0; ok && first < v.count; first += STOCK_STEP) {
        ok = read_step(&v, first, true, err);
        for (size_t i = 0; ok && i < v.step_count; i++) {
            if (!v.step[i].sequence) continue;
            queue_part part;
            queue_waiting waiting = waiting_of(&v.step[i], &v.all[first + i], &part);
            visit(context, &waiting);
        }
    }
    inventory_free(&v);
    return ok;
}

/* Whether there is a part at this place, with the key of the one before. */
static bool continues_key(const inventory *v, size_t at) {
    return at < v->count && v->all[at].is_part && v->all[at].key == v->all[at - 1].key;
}

static bool copy_step(inventory *v, queue_destination *to, bool more_of_key, error *err) {
    stock_item copies[STOCK_STEP];
    for (size_t i = 0; i < v->step_count; i++) {
        copies[i] = v->step[i];
        copies[i].destination = to;
        stock_refresh(v->cluster, &copies[i]);
        /* A part's group follows from its time. */
        if (copies[i].parcel.kind == PARCEL_PART)
            copies[i].parcel.committed_ms = copies[i].parcel.due_ms = v->step[i].parcel.committed_ms;
    }
    stock_chain_parts(copies, v->step_count);
    if (more_of_key) copies[v->step_count - 1].parcel.followed = true;
    return stock_write(v->cluster, copies, v->step_count, &v->memory, err);
}

/* With `to`, each is stored there before it is deleted. */
static bool clear_out(cluster *c, queue_destination *from, queue_destination *to, uint64_t *count,
                      error *err) {
    inventory v = {c, from};
    bool ok = take_inventory(&v, SIZE_MAX, err);
    if (v.count) qsort(v.all, v.count, sizeof *v.all, by_moving_order);
    for (size_t first = 0; ok && first < v.count; first += STOCK_STEP) {
        ok = read_step(&v, first, false, err) &&
             (!to || copy_step(&v, to, continues_key(&v, first + STOCK_STEP), err)) &&
             stock_delete(c, v.step, v.step_count, &v.memory, count, err);
    }
    inventory_free(&v);
    return ok;
}

bool jetstream_move(queue *q, queue_destination *from, queue_destination *to, uint64_t *count, error *err) {
    cluster *c = cluster_of(q);
    return stock_conclude(c, clear_out(c, from, to, count, err) && jetstream_move_letters(c, from, to, err));
}

typedef struct {
    cluster *cluster;
    queue_destination *destination;
    uint64_t count;
} purged;

static void count_dropped(void *argument) {
    const purged *p = argument;
    depot_of(p->cluster, p->destination)->unreported.dropped += (int64_t)p->count;
}

bool jetstream_purge(queue *q, queue_destination *destination, uint64_t *count, error *err) {
    cluster *c = cluster_of(q);
    bool ok = clear_out(c, destination, NULL, count, err);
    loop_call(c->courier.loop, count_dropped, &(purged){c, destination, *count});
    return stock_conclude(c, ok && board_sync(c, (board_wish){0}, err));
}

/* ---- Exporting ---- */

static size_t export_step_count(const inventory *v, size_t first) {
    size_t end = MIN(first + STOCK_STEP, v->count);
    while (continues_key(v, end))
        end++;
    return end - first;
}

static bool export_step(inventory *v, const listed *step, size_t count, queue_receiver *receive,
                        void *context, error *err) {
    arena_reset(&v->memory);
    stock_item *items = arena_array(&v->memory, count, sizeof *items);
    queue_waiting *entries = arena_array(&v->memory, count, sizeof *entries);
    queue_part *parts = arena_array(&v->memory, count, sizeof *parts);
    if (!items || !entries || !parts) return error_no_memory(err);
    for (size_t i = 0; i < count; i++)
        items[i] = (stock_item){step[i].stream, step[i].sequence};
    bool ok = true;
    for (size_t i = 0; ok && i < count; i += STOCK_STEP)
        ok = stock_read(v->cluster, items + i, MIN(count - i, (size_t)STOCK_STEP), &v->memory, err);

    size_t found = 0;
    for (size_t i = 0; ok && i < count; i++) {
        if (items[i].parcel.outage) items[i].parcel.due_ms = 0;
        if (items[i].sequence) entries[found++] = waiting_of(&items[i], &step[i], &parts[i]);
    }
    ok = ok && (!found || receive(context, entries, found, err));
    uint64_t removed = 0;
    for (size_t i = 0; ok && i < count; i += STOCK_STEP)
        ok = stock_delete(v->cluster, items + i, MIN(count - i, (size_t)STOCK_STEP), &v->memory, &removed,
                          err);
    return ok;
}

bool jetstream_export(queue *q, queue_destination *destination, queue_receiver *receive, void *context,
                      error *err) {
    inventory v = {cluster_of(q), destination};
    bool ok = take_inventory(&v, SIZE_MAX, err);
    if (v.count) qsort(v.all, v.count, sizeof *v.all, by_moving_order);
    for (size_t first = 0, count; ok && first < v.count; first += count) {
        count = export_step_count(&v, first);
        ok = export_step(&v, &v.all[first], count, receive, context, err);
    }
    inventory_free(&v);
    return stock_conclude(cluster_of(q), ok);
}
