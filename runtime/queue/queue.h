/* The queue: where accepted outputs wait. One interface over memory, SQLite and JetStream. It
 * holds opaque bytes for named destinations, and alone decides dedupe, backlog limits, the order
 * of keys and when a join's group closes, so that workers cannot race.
 *
 * The normal sequence: commit appends; fetch them when due; commit a settlement for each, together
 * with whatever it causes. An item that was fetched and never settled comes back after a restart.
 *
 * Everything here may be called on any thread. Commits and fetches never block: each calls back
 * exactly once, on the loop it names, never from inside the call. The caller owns the request and
 * all that it points to, and leaves them alone until then. queue/admin.h has the calls that block. */
#pragma once

#include "base/log.h"
#include "base/loop.h"
#include "base/slice.h"

typedef struct queue queue;

/* A sink, a join or the pipeline. There is one handle for each name, valid until the queue closes. */
typedef struct queue_destination queue_destination;

#define QUEUE_PIPELINE "@pipeline"

/* ---- What is stored ---- */

/* What makes an entry a part of a join. Its key names the group. */
typedef struct {
    slice slot;        /* A part replaces an earlier one in the same slot. Empty: parts are collected. */
    slice identity;    /* A part whose identity is in the group already is ignored. */
    uint32_t needed;   /* The group is complete with this many parts. 0: when its window ends. */
    int64_t within_ms; /* The window. This and `needed` are taken from a group's first part. */
} queue_part;

typedef struct queue_entry {
    struct queue_entry *next;
    queue_destination *destination;
    slice body;
    int64_t delay_ms;       /* Not due until this long after the commit. */
    slice key;              /* Unless empty: entries with one key go out one at a time, in commit order. */
    slice blob;             /* Unless empty: a blob that must outlive this entry. */
    const queue_part *part; /* For a join. */
    bool never_drop;        /* Where it does not fit, it is refused even with `drop_when_full`. */
    bool unlimited;         /* It is admitted whatever `max_bytes` says. */
} queue_entry;

/* A dead letter. It counts towards its destination's `max_bytes`, but is always admitted. */
typedef struct queue_letter {
    struct queue_letter *next;
    queue_entry entry; /* What a replay appends. Its `next` and `delay_ms` are ignored. */
    slice notes;       /* Opaque: why it failed. */
    slice type, event_id;
    int status;
    uint32_t attempts;
} queue_letter;

/* ---- Fetching ---- */

/* A due entry, or a join's closed group. The queue owns it and its bytes. It is the fetcher's to
 * read, and is handed to nobody else, until the callback of the commit that stores its settlement. */
typedef struct queue_item {
    struct queue_item *next; /* The fetcher may reuse this. */
    queue_entry entry;       /* A group's further parts follow through `entry.next`, in commit order. */
    bool complete;           /* A group: it has what it needed. Otherwise it expired. */
    uint32_t attempts;       /* From its last QUEUE_RETRY. */
    uint32_t tries;          /* Likewise. */
    /* When `expire` began to run: its commit, replay or the end of its delay, moved forward by the
     * time that its destination has since spent paused or parked. On the queue's clock. */
    int64_t since_ms;
} queue_item;

typedef struct queue_fetch {
    queue_destination *destination;
    bool groups;      /* A join's closed groups, instead of plain entries. */
    size_t max_count; /* At least one item is returned, however large. */
    size_t max_bytes;
    bool wait; /* With nothing due, wait until there is, instead of returning nothing. */
    /* Unless 0: only items whose `since_ms` is at most this, also those waiting for a retry. For
     * finding what has expired without sending. Does not go with `wait`. */
    int64_t since_at_most_ms;
    loop *loop;
    void (*done)(struct queue_fetch *);

    /* The result, oldest first. Empty after an interruption, or a failure (which is logged). */
    queue_item *items;
    size_t count;

    /* The queue's own. Zero it once. */
    struct {
        task task;
        timer timer;
        list_link link;
        queue *owner;
        int64_t next_due_ms;
        bool running, interrupted;
    } internal;
} queue_fetch;

/* A destination has one fetch at a time. One that is paused or parked has nothing due. */
void queue_fetch_start(queue *q, queue_fetch *fetch);

/* On the fetch's loop: makes a waiting fetch call back soon, with or without items. */
void queue_fetch_interrupt(queue *q, queue_fetch *fetch);

/* Makes every item that is waiting out an outage due now. Takes effect before later fetches. */
void queue_hasten(queue *q, queue_destination *destination);

/* ---- Committing ---- */

typedef enum {
    QUEUE_DELIVERED, /* Remove it and count it as delivered. */
    QUEUE_DROPPED,   /* Remove it and count it as dropped. */
    QUEUE_FAILED,    /* Remove it: the same transaction holds its dead letter, or forwards one. */
    QUEUE_RETRY,     /* Keep it, with the fields below. A key stays taken. */
    QUEUE_RELEASE,   /* Give it back untried, to its old place. */
} queue_verdict;

typedef struct queue_settlement {
    struct queue_settlement *next;
    queue_item *item;
    queue_verdict verdict;

    int64_t delay_ms;
    uint32_t attempts; /* Those that count against the limit. */
    uint32_t tries;    /* All, outages included. */
    bool outage;       /* queue_hasten ends this wait. */
    slice reason;      /* A line for `weir sink peek`. */
} queue_settlement;

typedef enum {
    QUEUE_STORED,
    QUEUE_DUPLICATE,   /* Its mark was there already, so it had no effect. */
    QUEUE_FULL,        /* A backlog, or a join's `max_open`, has no room. */
    QUEUE_TOO_LARGE,   /* This back end can never hold one of its entries. */
    QUEUE_ABORTED,     /* Another transaction of an atomic commit was refused. */
    QUEUE_UNAVAILABLE, /* Storage failed. It may or may not have been stored. */
} queue_outcome;

/* All that one event, or one answer of a sink, causes. It takes effect whole or not at all; when it
 * does not, its items stay with the fetcher.
 *
 * An empty backlog admits any transaction, unless dead letters alone fill it. Items that a transaction
 * removes from a destination leave before its appends are weighed. Keys and groups see transactions in the
 * order that they were committed. */
typedef struct queue_transaction {
    struct queue_transaction *next;
    queue_entry *appends;
    queue_settlement *settlements;
    queue_letter *letters;
    slice mark; /* Unless empty: a dedupe mark, which lasts for `mark_ms`. */
    int64_t mark_ms;

    /* The result. */
    queue_outcome outcome;
    queue_destination *full; /* With QUEUE_FULL: which one. */
    bool too_many_groups;    /* With QUEUE_FULL: because of `max_open`. */
} queue_transaction;

/* `done` runs once every stored transaction is durable, with one exception: a commit of nothing but
 * settlements that are QUEUE_DELIVERED, QUEUE_DROPPED or QUEUE_RELEASE always succeeds, may call
 * back at once, and is written within 100 ms. Commits from one thread take effect in order. */
typedef struct queue_commit {
    queue_transaction *transactions;
    /* If one is refused, none is stored. A duplicate is no refusal. An empty backlog admits them all. */
    bool atomic;
    loop *loop;
    void (*done)(struct queue_commit *);

    /* The queue's own. Zero it once. */
    struct {
        task task, nudge;
        list_link link;
        queue *owner;
        struct queue_commit *next_done;
    } internal;
} queue_commit;

void queue_commit_start(queue *q, queue_commit *commit);

/* ---- Opening ---- */

/* Paths of files, or NULL. */
typedef struct {
    const char *creds; /* A NATS user's JWT and seed. */
    const char *ca;    /* Whom to trust, in place of the system's authorities. */
    const char *cert, *key;
} queue_security;

typedef struct {
    const char *kind;           /* "disk", "memory" or "nats://..." */
    const char *data_dir;       /* For "disk". The caller has made and locked it: see queue/data_dir.h. */
    const char *name;           /* For JetStream; NULL for the default. */
    unsigned replicas;          /* For JetStream; 0 for the default. */
    queue_security security;    /* For JetStream. */
    const virtual_clock *clock; /* NULL for the real one. */
    logger *log;                /* Outlives the queue. */
} queue_options;

typedef struct {
    const char *name;    /* "disk", "memory" or "jetstream" */
    bool durable;        /* What it holds outlives the process. */
    bool atomic;         /* It honours `atomic`, and a failed transaction leaves nothing behind. */
    bool shared;         /* Other processes work on it too. */
    size_t largest_body; /* Beyond this, QUEUE_TOO_LARGE. */
} queue_traits;

/* Blocks until it is ready. */
queue *queue_open(const queue_options *options, error *err);

/* Blocks until everything is written. Every commit and fetch has called back by now; items that were
 * never settled are freed. */
void queue_close(queue *q);

/* Takes back every item that was fetched and never settled, as a restart would. For a queue that
 * outlives its fetchers. Every commit and fetch has called back by now. */
void queue_reclaim(queue *q);

queue_traits queue_traits_of(const queue *q);

/* False while storage is failing. It turns true again unaided. */
bool queue_healthy(const queue *q);

/* How many other processes have lately been running a pipeline on it. */
size_t queue_other_users(const queue *q);

/* NULL when memory runs out. */
queue_destination *queue_destination_named(queue *q, slice name);

/* NUL-terminated. */
slice queue_destination_name(const queue_destination *destination);

typedef struct {
    queue_destination *destination;
    uint64_t max_bytes;  /* Of bodies, dead letters included. 0 for no limit. */
    bool drop_when_full; /* Count and discard entries that do not fit, instead of refusing. */
    uint64_t max_open;   /* For a join: the most open groups. 0 for anything else. */
    bool ordered;        /* Its entries may have keys. */
} queue_settings;

/* Says which destinations the pipeline has now. Every other one is parked: it keeps its backlog and
 * its last limits, and still takes appends. Takes effect before later commits and fetches, and
 * does not wait for the disk. */
bool queue_declare(queue *q, const queue_settings *settings, size_t count, error *err);
