#include "queue/jetstream/roster.h"

#include <stdlib.h>

#include "base/hash.h"
#include "base/random.h"

enum { MOST_CACHED_BYTES = 16 << 20, ALL_CACHED_BYTES = 64 << 20, NEXT_PART_MS = 5000, LOOK_AGAIN_MS = 100 };

static slice key_of(const uint64_t *order) {
    return (slice){(const char *)order, sizeof *order};
}

roster_row *roster_find(const roster *r, uint64_t order) {
    map_entry *found = map_find(&r->rows, key_of(&order));
    return found ? CONTAINER_OF(found, roster_row, by_order) : NULL;
}

/* ---- Bodies ---- */

static void uncache(roster *r, roster_row *row) {
    if (!row->cached.len) return;
    r->cached_bytes -= row->cached.len;
    *r->all_cached_bytes -= row->cached.len;
    r->uncached++;
    free((void *)row->cached.ptr);
    row->cached = (slice){0};
}

bool roster_cache(roster *r, roster_row *row, slice bytes) {
    uncache(r, row);
    char *copy = slice_dup(bytes);
    if (!copy) return false;
    row->cached = (slice){copy, bytes.len};
    r->cached_bytes += bytes.len;
    *r->all_cached_bytes += bytes.len;
    r->uncached--;
    return true;
}

static void cache_if_room(roster *r, roster_row *row, slice bytes) {
    uncache(r, row);
    if (r->cached_bytes < MOST_CACHED_BYTES && *r->all_cached_bytes < ALL_CACHED_BYTES)
        roster_cache(r, row, bytes);
}

/* ---- Whose turn it is ---- */

void roster_unplace(roster *r, roster_row *row) {
    if (!row->waits_in) return;
    heap_remove(row->waits_in, &row->turn);
    if (row->waits_in != &r->closing) heap_remove(&r->aged[row->is_part], &row->age);
    if (list_holds(&r->outages, &row->outage_link)) list_remove(&r->outages, &row->outage_link);
    row->waits_in = NULL;
}

static bool may_go(const roster *r, const roster_row *row) {
    bool first = row->strand ? row->strand->rows.first == &row->link : !row->is_part;
    return r->loaded && first && !row->fetched && !row->removed &&
           MAX(row->sequence, row->retry_sequence) >= row->awaited_sequence;
}

void roster_place(roster *r, roster_row *row) {
    roster_unplace(r, row);
    if (!may_go(r, row)) return;
    row->turn.order = row->age.order = row->order;
    if (row->is_part && row->strand->open) {
        row->waits_in = &r->closing;
        row->turn.key = row->committed_ms + row->within_ms;
        if (roster_row_at(row->strand->rows.last)->followed)
            row->turn.key = MAX(row->turn.key, r->now_ms + NEXT_PART_MS);
    } else {
        bool due = row->due_ms <= r->now_ms || (row->outage && row->outage < r->hastened);
        row->waits_in = due ? &r->ready[row->is_part] : &r->waiting;
        row->turn.key = due ? row->stamp : row->due_ms;
        row->age.key = row->since_ms;
        heap_insert(&r->aged[row->is_part], &row->age);
        if (!due && row->outage) list_append(&r->outages, &row->outage_link);
    }
    heap_insert(row->waits_in, &row->turn);
}

static roster_row *first_in(const heap *h) {
    return h->first ? CONTAINER_OF(h->first, roster_row, turn) : NULL;
}

static int64_t first_time(const heap *h) {
    return h->first ? h->first->key : INT64_MAX;
}

int64_t roster_next_closing_ms(const roster *r) {
    return first_time(&r->closing);
}

int64_t roster_advance(roster *r, int64_t now_ms, int64_t held_ms, int64_t hastened) {
    r->now_ms = now_ms;
    r->held_ms = held_ms;
    if (hastened > r->hastened) {
        r->hastened = hastened;
        list_each (link, &r->outages) {
            roster_row *row = CONTAINER_OF(link, roster_row, outage_link);
            if (row->outage < hastened) roster_place(r, row);
        }
    }
    while (first_time(&r->closing) <= MIN(now_ms, r->known_until_ms))
        roster_close_group(r, first_in(&r->closing));
    while (first_time(&r->waiting) <= now_ms)
        roster_place(r, first_in(&r->waiting));
    int64_t closing_ms = first_time(&r->closing) > now_ms ? first_time(&r->closing) : now_ms + LOOK_AGAIN_MS;
    return MIN(closing_ms, first_time(&r->waiting));
}

roster_row *roster_first(const roster *r, const queue_fetch *fetch) {
    if (!fetch->since_at_most_ms) return first_in(&r->ready[fetch->groups]);
    heap_node *oldest = r->aged[fetch->groups].first;
    bool old_enough = oldest && oldest->key + r->held_ms <= fetch->since_at_most_ms;
    return old_enough ? CONTAINER_OF(oldest, roster_row, age) : NULL;
}

void roster_take(roster *r, roster_row *row) {
    roster_unplace(r, row);
    row->fetched = true;
}

void roster_put_back(roster *r, roster_row *row) {
    row->fetched = false;
    roster_place(r, row);
}

roster_row *roster_next_member(roster_row *row, const roster_row *member) {
    if (!member && !row->hidden) return row;
    return row->is_part ? roster_row_at((member ? member : row)->link.next) : NULL;
}

/* ---- Coming ---- */

roster_strand *roster_strand_create(map *in, slice key) {
    roster_strand *strand = malloc(sizeof *strand + key.len);
    if (!strand) return NULL;
    *strand = (roster_strand){.key.key = {memcpy(strand + 1, key.ptr, key.len), key.len}};
    if (map_add(in, &strand->key)) return strand;
    free(strand);
    return NULL;
}

static bool arrange(roster *r, roster_row *row) {
    if (row->is_part) return roster_add_part(r, row);
    if (row->key_len) {
        slice key = {row->key, row->key_len};
        map_entry *found = map_find(&r->keys, key);
        row->strand = found ? CONTAINER_OF(found, roster_strand, key) : roster_strand_create(&r->keys, key);
        if (!row->strand) return false;
        list_append(&row->strand->rows, &row->link);
    }
    roster_place(r, row);
    return true;
}

static void adopt_wait(roster_row *row, const parcel *p) {
    /* Another node's clock may be ahead, and what it did not delay is due all the same. */
    row->due_ms = p->due_ms > p->committed_ms ? p->due_ms : 0;
    row->since_ms = p->since_ms;
    row->outage = p->outage;
    row->attempts = (uint32_t)p->attempts;
    row->tries = (uint32_t)p->tries;
}

static uint64_t hash_unless_empty(uint64_t seed, slice text) {
    return text.len ? hash_bytes(seed, text) | 1 : 0;
}

static roster_row *row_create(roster *r, uint64_t sequence, const parcel *p) {
    if (!r->seed) r->seed = random_seed() | 1;
    roster_row *row = malloc(sizeof *row + p->key.len);
    if (!row) return NULL;
    *row = (roster_row){.order = p->order ? (uint64_t)p->order : sequence,
                        .sequence = sequence,
                        .stamp = p->stamp,
                        .committed_ms = p->committed_ms,
                        .within_ms = p->within_ms,
                        .needed = (uint32_t)p->needed,
                        .body_len = (uint32_t)p->body.len,
                        .blob = parcel_blob_hash(p->blob),
                        .slot = hash_unless_empty(r->seed, p->slot),
                        .identity = {hash_unless_empty(r->seed, p->identity)},
                        .is_part = p->kind == PARCEL_PART,
                        .followed = p->followed,
                        .key_len = (uint32_t)p->key.len};
    if (p->key.len) memcpy(row->key, p->key.ptr, p->key.len);
    adopt_wait(row, p);
    row->by_order.key = key_of(&row->order);
    if (!map_add(&r->rows, &row->by_order)) {
        free(row);
        return NULL;
    }
    r->uncached++;
    return row;
}

static void add_group_retry(roster *r, roster_row *first, uint64_t sequence, const parcel *p) {
    if (!first || !first->is_part) {
        r->discard(r, sequence, -1, 0);
        return;
    }
    if (first->retry_sequence) r->discard(r, first->retry_sequence, -1, 0);
    first->retry_sequence = sequence;
    adopt_wait(first, p);
    roster_place(r, first);
}

static void replace(roster *r, roster_row *row, uint64_t sequence, const parcel *p, slice bytes) {
    r->discard(r, row->removed ? sequence : row->sequence, parcel_weight(row->body_len), 0);
    if (row->removed) return;
    row->sequence = sequence;
    adopt_wait(row, p);
    cache_if_room(r, row, bytes);
    roster_place(r, row);
}

bool roster_add(roster *r, uint64_t sequence, const parcel *p, slice bytes) {
    roster_row *row = p->order ? roster_find(r, (uint64_t)p->order) : NULL;
    if (p->kind == PARCEL_GROUP_RETRY) {
        add_group_retry(r, row, sequence, p);
        return true;
    }
    if (row) {
        replace(r, row, sequence, p, bytes);
        return true;
    }
    if (!(row = row_create(r, sequence, p))) return false;
    cache_if_room(r, row, bytes);
    return !r->loaded || arrange(r, row);
}

static int compare_orders(const void *a, const void *b) {
    uint64_t first = (*(roster_row *const *)a)->order, second = (*(roster_row *const *)b)->order;
    return (first > second) - (first < second);
}

bool roster_finish_loading(roster *r) {
    roster_row **all = (roster_row **)calloc(r->rows.count + 1, sizeof(roster_row *));
    if (!all) return false;
    size_t count = 0;
    for (map_entry *entry = map_next(&r->rows, NULL); entry; entry = map_next(&r->rows, entry))
        all[count++] = CONTAINER_OF(entry, roster_row, by_order);
    qsort((void *)all, count, sizeof(roster_row *), compare_orders);
    r->loaded = true;
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = arrange(r, all[i]);
    free((void *)all);
    /* An earlier holder has counted these. */
    r->replaced_parts = 0;
    return ok;
}

/* ---- Going ---- */

void roster_discard(roster *r, const roster_row *row, uint64_t order) {
    if (row->sequence) r->discard(r, row->sequence, parcel_weight(row->body_len), order);
    if (row->retry_sequence) r->discard(r, row->retry_sequence, -1, 0);
    if (row->blob) r->release_blob(r, row->blob, row->stamp);
}

void roster_row_free(roster *r, roster_row *row) {
    roster_unplace(r, row);
    uncache(r, row);
    r->uncached--;
    map_remove(&r->rows, &row->by_order);
    if (row->strand) list_remove(&row->strand->rows, &row->link);
    free(row);
}

void roster_remove(roster *r, roster_row *row) {
    if (row->is_part) {
        roster_remove_group(r, row);
        return;
    }
    row->fetched = false;
    row->removed = true;
    roster_discard(r, row, row->order);
}

void roster_forget(roster *r, uint64_t order) {
    roster_row *row = roster_find(r, order);
    if (!row || row->fetched) return;
    roster_strand *strand = row->strand;
    if (row->is_part && strand) {
        roster_forget_part(r, row);
        return;
    }
    roster_row_free(r, row);
    if (!strand) return;
    if (strand->rows.first) {
        roster_place(r, roster_row_at(strand->rows.first));
    } else {
        map_remove(&r->keys, &strand->key);
        free(strand);
    }
}

void roster_clear(roster *r) {
    for (map_entry *entry = map_next(&r->rows, NULL), *next; entry; entry = next) {
        next = map_next(&r->rows, entry);
        roster_row *row = CONTAINER_OF(entry, roster_row, by_order);
        if (row->strand && !--row->strand->rows.count) free(row->strand);
        uncache(r, row);
        free(row);
    }
    map *maps[] = {&r->rows, &r->keys, &r->open_groups, &r->identities};
    for (size_t i = 0; i < COUNT_OF(maps); i++)
        map_free(maps[i]);
    *r = (roster){r->discard, r->release_blob, r->all_cached_bytes};
}
