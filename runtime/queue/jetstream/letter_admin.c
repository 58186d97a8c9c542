/* Dead letters, as an operator sees and changes them. */
#include "queue/jetstream/blocking.h"

static bool is_chosen(const queue_letter_filter *filter, const parcel *p) {
    return (!filter->status || p->status == filter->status) && p->committed_ms >= filter->since_ms &&
           (!filter->event_id.len || slice_equal(filter->event_id, p->event_id));
}

bool jetstream_visit_letters(queue *q, const queue_letter_filter *filter, size_t max_count,
                             bool (*visit)(void *, const queue_stored_letter *), void *context, error *err) {
    arena memory = {0};
    bool ok = true;
    for (stock_item item = {.sequence = filter->after_id}; max_count > 0; arena_reset(&memory)) {
        ok = stock_next(cluster_of(q), STREAM_DEAD, filter->destination, item.sequence + 1, &memory, &item,
                        err);
        if (!ok || !item.sequence || (filter->up_to_id && item.sequence > filter->up_to_id)) break;
        parcel *p = &item.parcel;
        if (!is_chosen(filter, p)) continue;
        if (filter->without_bodies) p->body = (slice){0};
        queue_part part;
        queue_letter letter = {NULL,
                               parcel_entry(p, item.destination, &part),
                               p->notes,
                               p->type,
                               p->event_id,
                               (int)p->status,
                               (uint32_t)p->attempts};
        max_count = visit(context, &(queue_stored_letter){item.sequence, p->committed_ms, letter})
                        ? max_count - 1
                        : 0;
    }
    arena_free(&memory);
    return ok;
}

static bool remove_step(cluster *c, const uint64_t *ids, size_t count, bool replay, arena *memory,
                        uint64_t *done, error *err) {
    stock_item letters[STOCK_STEP], entries[STOCK_STEP];
    for (size_t i = 0; i < count; i++) {
        letters[i] = (stock_item){STREAM_DEAD, ids[i] <= INT64_MAX ? ids[i] : 0};
        for (size_t earlier = 0; earlier < i; earlier++) {
            if (ids[earlier] == ids[i]) letters[i].sequence = 0;
        }
    }
    if (!stock_read(c, letters, count, memory, err)) return false;
    for (size_t i = 0; replay && i < count; i++) {
        entries[i] = letters[i];
        stock_refresh(c, &entries[i]);
    }
    return (!replay || stock_write(c, entries, count, memory, err)) &&
           stock_delete(c, letters, count, memory, done, err);
}

static bool remove_letters(cluster *c, const uint64_t *ids, size_t count, bool replay, uint64_t *done,
                           error *err) {
    arena memory = {0};
    bool ok = true;
    for (size_t first = 0; ok && first < count; first += STOCK_STEP) {
        ok = remove_step(c, ids + first, MIN(count - first, (size_t)STOCK_STEP), replay, &memory, done, err);
        arena_reset(&memory);
    }
    arena_free(&memory);
    return stock_conclude(c, ok);
}

bool jetstream_replay_letters(queue *q, const uint64_t *ids, size_t count, uint64_t *done, error *err) {
    return remove_letters(cluster_of(q), ids, count, true, done, err);
}

bool jetstream_purge_letters(queue *q, const uint64_t *ids, size_t count, uint64_t *done, error *err) {
    return remove_letters(cluster_of(q), ids, count, false, done, err);
}

/* A letter's id is its place in the stream, so a moved one has a new id. */
bool jetstream_move_letters(cluster *c, queue_destination *from, queue_destination *to, error *err) {
    arena memory = {0};
    uint64_t moved = 0;
    bool ok;
    for (stock_item letter = {0};; arena_reset(&memory)) {
        ok = stock_next(c, STREAM_DEAD, from, letter.sequence + 1, &memory, &letter, err);
        stock_item copy = letter;
        copy.destination = to;
        ok =
            ok && stock_write(c, &copy, 1, &memory, err) && stock_delete(c, &letter, 1, &memory, &moved, err);
        if (!ok || !letter.sequence) break;
    }
    arena_free(&memory);
    return ok;
}
