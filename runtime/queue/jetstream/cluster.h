/* What the files of the JetStream back end share.
 *
 * Each entry is one message (streams.h). A plain one goes to its destination's shared line, from which every
 * node pulls. One with a key, a group or a time to wait for is a row. The node that holds the destination's
 * lease follows its rows, indexes them in a roster, and alone hands them out. A retry is written as a row,
 * and only then is the old message removed. So nothing lives only in a node's memory, and whoever gets the
 * lease next builds the same roster.
 *
 * Pauses and totals are on the board, one document in the bucket. Backlogs are counted by the server.
 *
 * One thread, the cluster's loop, owns all that is declared here. Work that reads best as a sequence
 * (opening, the operator's calls, the chores of every second) runs on other threads: see blocking.h. */
#pragma once

#include "base/thread.h"
#include "queue/backend.h"
#include "queue/jetstream/courier.h"
#include "queue/jetstream/parcel.h"
#include "queue/jetstream/roster.h"
#include "queue/jetstream/streams.h"

enum {
    /* Others take a node's work after this long a silence. The node itself lets go well before. */
    TAKEOVER_MS = 8000,
    TENURE_MS = 6000,
    RENEWAL_MS = 1500,
    WATCH_MS = 2000,     /* How long a pull waits for messages. */
    AGAIN_MS = 250,      /* The wait after a failure. */
    CATCH_UP_MS = 10000, /* The longest that anyone waits to see this node's own changes. */
    MOST_NODES = 64,     /* On the board. Further ones work, but what they have fetched is not counted. */
};

typedef struct cluster cluster;

/* A fetched entry. The first of a group's is the item; the others follow through their entries' `next`. */
typedef struct receipt {
    queue_item item;
    queue_part part;
    parcel parcel;
    slice bytes;
    uint64_t sequence;
    struct receipt *next_done;
    list_link link;
    bool rewritten; /* Its retry is stored as a row. */

    const char *ack; /* From the shared line: where to acknowledge it. NULL for a row. */
    map_entry by_sequence;
    heap_node spare;
    int64_t extended_ms;

    roster_row *row; /* NULL once the lease is lost: the receipt has lapsed. */
} receipt;

typedef struct {
    int64_t count, bytes;
} holding;

typedef struct {
    int64_t delivered, dropped, replaced_parts;
} depot_totals;

/* What the board says of a destination. */
typedef struct {
    int64_t declared, paused, join;
    int64_t held_ms, held_since_ms; /* Time spent paused or parked, and when that was last summed. */
    int64_t hastened;               /* A stamp. */
    depot_totals totals;
    int64_t open_groups, oldest_row_ms; /* From the holder of the lease, like `hidden`. */
    holding hidden;                     /* Replaced parts that are still stored. */
} notice;

/* A number that each node reports. */
typedef struct {
    size_t count;
    struct {
        int64_t node, value;
    } of[MOST_NODES];
} node_reports;

typedef struct {
    courier_consumer consumer;
    courier_request creation, confirmation;
    bool created;
    bool dry;      /* The last pull found no more. */
    bool watching; /* The pull that is under way waits for messages. */
    int64_t taken_ms, resting_until_ms;
    uint64_t last_stored, last_seen;

    list held; /* Fetched or spare. */
    map by_sequence;
    heap spares; /* Pulled or given back, and waiting for a fetch. */
    size_t spare_count, spare_bytes;
    buffer acks, unconfirmed; /* Subjects, each with its NUL. */
    uint64_t ack_count, unconfirmed_count;
    task flush;
} shared_line;

typedef struct {
    courier_request request;
    bool wanted, held;
    bool mine; /* The key is this node's, at `revision`. */
    uint64_t revision;
    int64_t sent_ms, next_ms, until_ms, changed_ms;
    int64_t awaited_until_ms; /* Until then, fetches wait to learn whether this node gets the rows. */
    char holder[COURIER_INBOX_SIZE];
} lease;

typedef struct {
    courier_consumer consumer;
    courier_request request, probe;
    int64_t probed_ms; /* The time in the last barrier that was stored to end a window. */
    char name[48];
    bool listening, created;
    unsigned creations;
    uint64_t barrier, last_seen, last_delivery, last_stored;
    int64_t resting_until_ms;
    list body_requests;
} follower;

typedef struct depot {
    queue_destination destination;
    _Atomic int64_t hastened; /* Any thread. */

    cluster *cluster;
    char token[LONGEST_TOKEN + 1]; /* Empty if the name cannot be stored. */
    queue_settings settings;
    bool listed; /* In this node's last declaration. */

    notice notice, proposed;
    depot_totals unreported, reporting;
    node_reports fetched_by;
    uint64_t oldest_order;

    /* The last census, and what this node has done since. */
    holding holdings[STREAMS_WITH_ENTRIES];
    uint64_t changes, writes, unread_parts;
    uint64_t removals_begun, removals_ended;
    struct {
        holding before[STREAMS_WITH_ENTRIES], found[STREAMS_WITH_ENTRIES];
        uint64_t changes;
        bool busy, skipped;
    } census;

    struct {
        uint64_t number;
        holding backlog;
        int64_t opened;
        bool appended, was_empty;
    } trial;

    queue_fetch *fetch;
    task serve;
    int64_t fetch_began_ms, fetch_deadline_ms;
    uint64_t fetch_removals, fetch_rows;
    bool fetch_pulled;
    uint64_t fetched;

    shared_line line;
    lease lease;
    follower follower;
    roster roster;
    list row_receipts;
} depot;

struct cluster {
    queue queue;
    stream_names streams[STREAM_COUNT];
    size_t largest_entry, largest_parcel; /* The difference leaves room for a letter's notes. */
    int64_t node;
    _Atomic int64_t last_stamp;

    loop_thread *thread;
    courier courier;
    timer tick;
    arena scratch;
    buffer encoded;
    bool closing;

    list postings; /* Those that are not yet admitted, in order. */
    map marks;     /* Of the transactions under way. */
    task admit;
    uint64_t trial_number;
    list failed_removals;
    size_t cached_bytes;

    uint64_t declarations, declarations_reported;
    int64_t declared_ms;
    _Atomic int64_t longest_mark_ms;
    node_reports seen_ms; /* When each node last said that it runs. */
    courier_request version_request;

    task_thread *chores_thread;
    task chores, chores_done;
    bool chores_running;
    int64_t chores_due_ms, revived_ms;
    int64_t marks_due_ms;        /* The chores thread's. */
    pthread_mutex_t survey_lock; /* Held for a whole exchange with the board, or a whole census. */
};

static inline cluster *cluster_of(queue *q) {
    return CONTAINER_OF(q, cluster, queue);
}

static inline receipt *receipt_of(const queue_item *item) {
    return CONTAINER_OF(item, receipt, item);
}

static inline receipt *receipt_next_part(const receipt *part) {
    return part->item.entry.next ? CONTAINER_OF(part->item.entry.next, receipt, item.entry) : NULL;
}

static inline bool receipt_has_lapsed(const receipt *r) {
    return !r->ack && !r->row;
}

static inline int64_t cluster_now_ms(const cluster *c) {
    return clock_now_ms(c->queue.clock);
}

static inline int64_t time_after_delay(int64_t ms, int64_t delay_ms) {
    return ms + MIN(MAX(delay_ms, 0), INT64_MAX / 32);
}

/* ---- depot.c ---- */

depot *depot_of(cluster *c, queue_destination *destination);

/* NULL when memory runs out. */
depot *depot_named(cluster *c, slice name);

/* The one named before `d`, or the newest when that is NULL. */
depot *depot_next(cluster *c, const depot *d);

#define depots_each(d, c) for (depot * (d) = depot_next(c, NULL); (d); (d) = depot_next(c, d))

/* Any thread. Rises with the time of day, and at each call. */
int64_t cluster_stamp(cluster *c);

/* Makes later stamps exceed one from elsewhere, however far this node's clock is behind. */
void cluster_pass_stamp(cluster *c, int64_t stamp);

/* Valid until the next call. */
api_answer cluster_read(cluster *c, const nats_message *message);

/* Sends a request to JetStream's API. */
void cluster_ask(cluster *c, courier_request *request, subject to, api_request body);

/* Any thread. Commits fail at once until the chores find JetStream in order again. */
void cluster_fall_ill(cluster *c, slice cause);

int64_t notice_held_ms(const notice *n, int64_t now_ms);

/* `change` is 1 or -1. */
void depot_count(depot *d, stream_id stream, int64_t weight, int change);

/* Its entries, and the bytes of those and of its letters. */
holding depot_backlog(const depot *d);

/* Notes that this node has stored a message. */
void depot_stored(depot *d, stream_id stream, uint64_t sequence);

/* Whether this node's roster holds all the rows. */
bool depot_is_owned(const depot *d);

/* Brings its roster up to the present. Returns when that next changes by itself. */
int64_t depot_advance(depot *d);

/* Whether this node sees its own changes: its first `removals`, and its rows up to that sequence number. */
bool depot_has_caught_up(const depot *d, uint64_t removals, uint64_t rows);

/* Whether every window that ended by then is closed, if that is up to this node. Sets about it. */
bool depot_has_closed_windows(depot *d, int64_t by_ms);

/* Tells whoever waits on the depot that something has changed. */
void depot_wake(depot *d);

/* ---- receipt.c ---- */

/* A copy of a stored parcel. NULL if it cannot be read, or memory runs out. */
receipt *receipt_create(depot *d, uint64_t sequence, slice bytes, slice ack);
void receipt_free(receipt *first);

/* What a stored transaction does to its item. The receipt is then nobody's but the callback's. */
void receipt_settle(depot *d, receipt *settled, queue_verdict verdict);

void *receipts_before_callback(queue *q, queue_commit *commit);
void receipts_after_callback(void *held);

/* Gives back and frees all that is fetched. */
void receipts_reclaim(depot *d);

/* ---- removal.c: requests that are repeated until JetStream has carried them out ---- */

/* Afterwards the roster forgets the row of that `order`, unless it is 0. */
void removal_of_row(depot *d, uint64_t sequence, int64_t weight, uint64_t order);

/* While an entry or letter names a blob, the bucket has an empty key for it. Then that holds the time. */
subject cluster_blob_subject(const cluster *c, uint64_t hash, int64_t stamp);
void removal_of_blob_name(depot *d, uint64_t hash, int64_t stamp);

/* Repeats those that failed; when closing, frees them. */
void removals_tick(cluster *c);

/* ---- shared_line.c ---- */

void shared_line_init(depot *d);

static inline receipt *shared_line_first(const depot *d) {
    return d->line.spares.first ? CONTAINER_OF(d->line.spares.first, receipt, spare) : NULL;
}

/* Pulls what the fetch still lacks. True while it should wait for that. */
bool shared_line_fill(depot *d, const queue_fetch *fetch);

/* Has the server send whatever comes next. */
void shared_line_watch(depot *d, const queue_fetch *fetch);

void shared_line_take(depot *d, receipt *spare);
void shared_line_acknowledge(depot *d, receipt *settled);
void shared_line_give_back(depot *d, receipt *fetched);
bool shared_line_is_fetched(const depot *d, uint64_t sequence);

/* Forgets a spare whose message an operator has deleted. */
void shared_line_forget(depot *d, uint64_t sequence);

void shared_line_tick(depot *d);

/* Leaves the spares to other nodes, and blocks until the server knows. */
void shared_line_close(depot *d);

/* ---- lease.c ---- */

void lease_seek(depot *d);
void lease_tick(depot *d);

/* Whether this node may be about to get the rows. */
bool lease_is_awaited(const depot *d);

/* Ends the tenure: the roster is emptied, and what was fetched from it lapses. The lease may be had again. */
void lease_drop(depot *d);

/* ---- follower.c ---- */

void follower_init(depot *d);
void follower_tick(depot *d);
void follower_stop(depot *d);

/* Makes the roster known up to the present, soon. */
void follower_probe(depot *d);

bool follower_has_bodies(roster_row *row);

/* Reads the bodies that the first rows for this fetch lack. True while it should wait for them. */
bool follower_load_bodies(depot *d, const queue_fetch *fetch);

/* ---- handout.c ---- */

/* Any thread. */
void handout_start(queue *q, queue_fetch *fetch);
void handout_serve(task *t);

/* ---- posting.c ---- */

/* Any thread. */
void posting_start(queue *q, queue_commit *commit);
void postings_admit(task *t);

/* Where a fresh entry or letter goes. */
stream_id parcel_stream(const parcel *p);

/* ---- room.c: limits ---- */

/* Whether the transaction fits. With `admit`, which is for one that does, each append is passed to that,
 * or counted as dropped. */
queue_outcome room_weigh(cluster *c, queue_transaction *t, void (*admit)(void *context, const queue_entry *),
                         void *context);

/* Whether this node can tell how many groups the transaction would leave open, or need not. */
bool room_is_known(cluster *c, const queue_transaction *t, int64_t arrived_ms);

/* Whether only the lease's holder, which is another node, can tell if this entry has room. */
bool room_is_elsewhere(const depot *d, const queue_entry *entry);

/* The holder answers "no" if a part with this key would open a group beyond `max_open`. */
void room_ask(depot *d, slice key, courier_request *request);
void room_answer(courier *from, const nats_message *question);

/* ---- marks.c ---- */

/* A dedupe mark that transactions under way have in common. */
typedef struct {
    courier_request request;
    cluster *cluster;
    map_entry name;
    char hash[33];
    size_t users;
    bool busy; /* It is being read, or a transaction that will set it is being stored. */
    bool unreadable;
    int64_t end_ms;
} shared_mark;

/* Begins to read it. NULL when memory runs out. */
shared_mark *mark_hold(cluster *c, slice text);
void mark_release(shared_mark *mark);

/* Stores it, through the caller's request. */
void mark_write(shared_mark *mark, int64_t lasts_ms, courier_request *request);
