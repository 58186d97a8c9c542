/* Entries and letters that come from another queue. */
#include <stdlib.h>

#include "base/units.h"
#include "queue/jetstream/blocking.h"

typedef struct {
    cluster *cluster;
    queue_destination *destination;
    const queue_waiting *entries;
    stock_item *items;
    size_t count;
} arrival;

/* A part keeps its time, since its group follows from that. */
static void describe_entries(void *argument) {
    const arrival *in = argument;
    int64_t now_ms = cluster_now_ms(in->cluster);
    int64_t held_ms = notice_held_ms(&depot_of(in->cluster, in->destination)->notice, now_ms);
    for (size_t i = 0; i < in->count; i++) {
        const queue_waiting *waiting = &in->entries[i];
        parcel p = parcel_of_entry(&waiting->entry);
        p.committed_ms = p.due_ms = p.kind == PARCEL_PART ? waiting->committed_ms : now_ms;
        if (p.kind == PARCEL_ENTRY) {
            p.due_ms = time_after_delay(now_ms, queue_import_delay_ms(waiting, now_ms));
            p.attempts = p.tries = waiting->attempts;
            p.notes = slice_take(waiting->reason, LONGEST_LABEL);
        }
        p.since_ms = p.due_ms - held_ms;
        in->items[i] = (stock_item){parcel_stream(&p), STOCK_NEW, in->destination, p};
    }
}

static bool check_size(const cluster *c, const stock_item *item, error *err) {
    size_t most = item->stream == STREAM_DEAD ? c->largest_parcel : c->largest_entry;
    return parcel_size(&item->parcel) <= most ||
           error_set(
               err, ERROR_TOO_LARGE,
               "an event of %s is larger than the %s that the queue can hold; raise the servers' max_payload",
               units_size(item->parcel.body.len).text, units_size(c->queue.traits.largest_body).text);
}

static bool store_all(cluster *c, const stock_item *items, size_t count, error *err) {
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = check_size(c, &items[i], err);
    arena memory = {0};
    for (size_t first = 0; ok && first < count; first += STOCK_STEP, arena_reset(&memory))
        ok = stock_write(c, items + first, MIN(count - first, (size_t)STOCK_STEP), &memory, err);
    arena_free(&memory);
    return ok;
}

bool jetstream_import(queue *q, queue_destination *destination, const queue_waiting *entries, size_t count,
                      error *err) {
    cluster *c = cluster_of(q);
    arrival in = {c, destination, entries, calloc(count + 1, sizeof(stock_item)), count};
    if (!in.items) return error_no_memory(err);
    loop_call(c->courier.loop, describe_entries, &in);
    stock_chain_parts(in.items, count);
    bool ok = store_all(c, in.items, count, err);
    free(in.items);
    return ok;
}

bool jetstream_import_letters(queue *q, const queue_stored_letter *letters, size_t count, error *err) {
    stock_item *items = calloc(count + 1, sizeof *items);
    if (!items) return error_no_memory(err);
    for (size_t i = 0; i < count; i++) {
        const queue_letter *letter = &letters[i].letter;
        items[i] = (stock_item){STREAM_DEAD, STOCK_NEW, letter->entry.destination, parcel_of_letter(letter)};
        items[i].parcel.committed_ms = letters[i].died_ms;
    }
    bool ok = store_all(cluster_of(q), items, count, err);
    free(items);
    return ok;
}
