/* The index of a destination's rows, on the node that holds its lease: which are due, whose turn it is within
 * a key, and which parts make a group. No I/O.
 *
 * It is a function of the stored rows, taken in the order of their first storing. So it first gathers all
 * that are there, and arranges them only once it is told that it is loaded. */
#pragma once

#include "base/map.h"
#include "queue/jetstream/parcel.h"

/* The entries with one key, or the parts of one group. */
typedef struct roster_strand roster_strand;

/* The first part of a group also stands for the group. */
typedef struct roster_row {
    uint64_t order, sequence;
    uint64_t retry_sequence;   /* Of a group's PARCEL_GROUP_RETRY; 0 if it has none. */
    uint64_t awaited_sequence; /* It stays out of the way until this, its retry, has been read. */
    int64_t stamp, committed_ms, due_ms, since_ms, outage, within_ms;
    uint32_t attempts, tries, needed, body_len;
    uint64_t blob, slot, identity[2]; /* Hashes, or 0. An identity's second half is its group. */
    slice cached;                     /* The parcel, unless there was no room for it. */
    bool is_part, followed, fetched, removed;
    bool hidden; /* A first part that was replaced. It stays stored, since its time is the group's. */

    roster_strand *strand;
    list_link link, outage_link;
    map_entry by_order, by_identity;
    heap *waits_in;
    heap_node turn, age;
    uint32_t key_len;
    char key[];
} roster_row;

struct roster_strand {
    map_entry key;
    list rows;
    uint32_t parts;
    uint64_t bytes;
    bool open;
};

typedef struct roster {
    /* Set by its owner. */
    /* Deletes a message that is no longer needed. `weight` is negative unless it is an entry. */
    void (*discard)(struct roster *r, uint64_t sequence, int64_t weight, uint64_t order);
    void (*release_blob)(struct roster *r, uint64_t blob, int64_t stamp);
    size_t *all_cached_bytes;

    bool loaded;
    int64_t known_until_ms; /* The latest time in a row. A later window may yet get parts that are unread. */
    int64_t now_ms, held_ms, hastened; /* As of roster_advance. */
    uint64_t seed;
    map rows, keys, open_groups, identities;
    heap waiting, closing;
    heap ready[2], aged[2]; /* Of entries, and of groups. */
    list outages;
    size_t cached_bytes, uncached;
    int64_t hidden_count, hidden_bytes;
    int64_t replaced_parts; /* Its owner takes these away. */
} roster;

/* Takes in the next stored row. `bytes` is the parcel as it is stored. False when memory runs out; the
 * roster must then be cleared. */
bool roster_add(roster *r, uint64_t sequence, const parcel *p, slice bytes);
bool roster_finish_loading(roster *r);
void roster_clear(roster *r);

/* Ends the waits and the windows that are over. Returns when the next one will be. */
int64_t roster_advance(roster *r, int64_t now_ms, int64_t held_ms, int64_t hastened);

/* When the first window that is still open ends. */
int64_t roster_next_closing_ms(const roster *r);

roster_row *roster_find(const roster *r, uint64_t order);

/* The entry or group that this fetch would get next, or NULL. */
roster_row *roster_first(const roster *r, const queue_fetch *fetch);

/* A row that was taken is put back or removed. */
void roster_take(roster *r, roster_row *row);
void roster_put_back(roster *r, roster_row *row);

/* Discards its messages. An entry's key stays taken until it is forgotten. */
void roster_remove(roster *r, roster_row *row);

/* For a row whose message is gone. One that is fetched stays. */
void roster_forget(roster *r, uint64_t order);

/* Keeps a copy of its parcel, whether there is room or not. */
bool roster_cache(roster *r, roster_row *row, slice bytes);

/* Visits what a fetch of `row` hands out: itself, or its group's parts. `member` is NULL at first. */
roster_row *roster_next_member(roster_row *row, const roster_row *member);

static inline uint64_t roster_bytes(const roster_row *row) {
    return row->is_part ? row->strand->bytes : row->body_len;
}

/* The row of its open group, or NULL. */
roster_row *roster_open_group(const roster *r, slice key);

/* ---- Between roster.c and roster_groups.c ---- */

roster_strand *roster_strand_create(map *in, slice key);
void roster_place(roster *r, roster_row *row);
void roster_unplace(roster *r, roster_row *row);
void roster_discard(roster *r, const roster_row *row, uint64_t order);
void roster_row_free(roster *r, roster_row *row);

bool roster_add_part(roster *r, roster_row *part);
void roster_close_group(roster *r, roster_row *first);
void roster_remove_group(roster *r, roster_row *first);
void roster_forget_part(roster *r, roster_row *part);

static inline roster_row *roster_row_at(list_link *link) {
    return link ? CONTAINER_OF(link, roster_row, link) : NULL;
}
