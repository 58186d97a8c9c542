#include "delivery/window.h"

#include <stdlib.h>

#include "delivery/affinity.h"

/* The window holds two rounds of requests, within these bounds, so that the sink has work for as long as
 * a fetch from disk takes. */
enum { FEWEST_ITEMS = 256, MOST_ITEMS = 4096, USUAL_BYTES = 4 << 20, LARGEST_BATCH = 1 << 30 };

void window_configure(window *w, const plan_sink *settings) {
    size_t per_request = MIN(MAX(settings->batch.count, 1), (size_t)LARGEST_BATCH);
    size_t requests = MIN(MAX(settings->concurrency, settings->url_count), (size_t)MOST_ITEMS);
    size_t batch_bytes = settings->batch.count ? MIN(settings->batch.bytes, (size_t)LARGEST_BATCH) : 0;
    w->settings = settings;
    w->max_count =
        MAX(MIN(2 * requests * per_request, (size_t)MOST_ITEMS), MAX(2 * per_request, FEWEST_ITEMS));
    w->max_bytes = MAX(2 * batch_bytes, (size_t)USUAL_BYTES);
}

void window_free(window *w) {
    map_free(&w->others);
    arena_free(&w->scratch);
    buffer_free(&w->key);
}

static window_lane *lane_for_key(window *w, slice key) {
    map_entry *found = map_find(&w->others, key);
    if (found) return CONTAINER_OF(found, window_lane, entry);
    window_lane *lane = malloc(sizeof *lane + key.len);
    if (!lane) return NULL;
    *lane = (window_lane){.entry.key = {memcpy(lane + 1, key.ptr, key.len), key.len}};
    if (map_add(&w->others, &lane->entry)) return lane;
    free(lane);
    return NULL;
}

/* A record that cannot be opened takes the plain lane, and is dealt with when its turn comes. */
static window_lane *lane_for_item(window *w, const queue_item *item) {
    record r;
    error ignored;
    if (!w->settings->batch.count || !record_open(item->entry.body, &r, &ignored)) return &w->plain;
    size_t url = affinity_of(w->settings, &r, &w->scratch, &w->key);
    if (url == AFFINITY_NONE && !r.route.address.len) return &w->plain;

    buffer_clear(&w->key);
    buffer_add(&w->key, (slice){(const char *)&url, sizeof url});
    buffer_add(&w->key, r.route.address);
    return w->key.failed || !w->key.ptr ? NULL : lane_for_key(w, buffer_slice(&w->key));
}

static bool lane_is_full(const window *w, const window_lane *lane) {
    return lane->count >= w->settings->batch.count || lane->bytes >= w->settings->batch.bytes;
}

static void lane_schedule(window *w, window_lane *lane, int64_t due_ms) {
    if (heap_holds(&w->due, &lane->due)) heap_remove(&w->due, &lane->due);
    lane->due.key = due_ms;
    lane->due.order = w->turns++;
    heap_insert(&w->due, &lane->due);
}

static void lane_push(window *w, window_lane *lane, queue_item *item) {
    item->next = NULL;
    *(lane->first ? &lane->last->next : &lane->first) = item;
    lane->last = item;
    lane->count++;
    lane->bytes += item->entry.body.len;
    w->count++;
    w->bytes += item->entry.body.len;
}

static void lane_open(window *w, window_lane *lane, int64_t due_ms) {
    list_append(&w->lanes, &lane->link);
    lane_schedule(w, lane, due_ms);
}

static void lane_close(window *w, window_lane *lane) {
    list_remove(&w->lanes, &lane->link);
    heap_remove(&w->due, &lane->due);
    if (lane == &w->plain) return;
    if (!lane->sealed) map_remove(&w->others, &lane->entry);
    free(lane);
}

queue_item *window_add(window *w, queue_item *items, int64_t now_ms) {
    for (queue_item *item = items, *next; item; item = next) {
        next = item->next;
        window_lane *lane = lane_for_item(w, item);
        if (!lane) return item;
        if (!lane->first) lane_open(w, lane, now_ms + w->settings->batch.wait_ms);
        lane_push(w, lane, item);
        lane->added_ms = now_ms;
        if (lane->due.key > now_ms && lane_is_full(w, lane)) lane_schedule(w, lane, now_ms);
    }
    return NULL;
}

bool window_add_sealed(window *w, queue_item *items) {
    window_lane *lane = malloc(sizeof *lane);
    if (!lane) return false;
    *lane = (window_lane){.sealed = true};
    lane_open(w, lane, INT64_MIN);
    for (queue_item *item = items, *next; item; item = next) {
        next = item->next;
        lane_push(w, lane, item);
    }
    return true;
}

void window_rest(window *w, window_lane *lane, int64_t now_ms) {
    if (!lane->first)
        lane_close(w, lane);
    else if (!lane->sealed)
        lane_schedule(w, lane, lane_is_full(w, lane) ? now_ms : lane->added_ms + w->settings->batch.wait_ms);
}

queue_item *window_take(window *w, bool (*chosen)(void *context, const queue_item *item), void *context) {
    queue_item *taken = NULL, **end = &taken;
    list_each (link, &w->lanes) {
        window_lane *lane = CONTAINER_OF(link, window_lane, link);
        for (size_t left = lane->count; left > 0 && lane->first; left--) {
            queue_item *item = window_shift(w, lane);
            if (chosen && !chosen(context, item)) {
                lane_push(w, lane, item);
                continue;
            }
            *end = item;
            end = &item->next;
        }
        if (!lane->first) lane_close(w, lane);
    }
    return taken;
}
