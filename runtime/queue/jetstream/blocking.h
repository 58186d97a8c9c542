/* The part of the JetStream back end that waits for answers. For any thread but the cluster's loop, on which
 * it has things done with loop_call. */
#pragma once

#include "queue/jetstream/cluster.h"

/* ---- exchange.c ---- */

typedef struct {
    subject to;
    slice data;
    bool conditional;
    uint64_t revision;
    api_answer answer; /* The result. */

    courier_request request;
    struct exchange_round *round;
    slice text;
} exchange;

/* Sends them together, in order, and waits for every answer. The answers are kept in `memory`. */
void cluster_exchange(cluster *c, exchange *all, size_t count, arena *memory);

/* One call, such as "STREAM.INFO". */
api_answer cluster_call(cluster *c, stream_id stream, const char *call, api_request body, arena *memory);

/* The message that an answer to STREAM.MSG.GET holds. Its `sequence` is 0 if there is none. */
bool cluster_take_message(const api_answer *answer, arena *memory, stored_message *out, error *err);
bool cluster_get(cluster *c, stream_id stream, api_request which, arena *memory, stored_message *out,
                 error *err);

/* Waits until this node sees what it has changed so far, unless JetStream fails or takes too long. */
void cluster_catch_up(cluster *c);

void cluster_pause_ms(int ms);

/* ---- setup.c ---- */

/* Makes the streams that are missing, checks the others, and reads their state. `replicas` is 0 for the
 * default. */
bool cluster_set_up(cluster *c, unsigned replicas, error *err);

/* On the loop. Asks every server for its version, and warns about the old ones. */
void cluster_check_versions(cluster *c);

/* ---- board.c ---- */

typedef struct {
    queue_destination *destination; /* Unless NULL: to be paused or resumed. */
    bool paused;
    bool leaving; /* This node is closing. */
} board_wish;

/* Reads the board, and writes it if this node has anything to report. */
bool board_sync(cluster *c, board_wish wish, error *err);

/* ---- headcount.c ---- */

/* Has the server count every destination's messages. It fails unless each stream has a leader. */
bool headcount_take(cluster *c, error *err);

/* ---- marks.c ---- */

/* Now and then, removes marks that have ended. */
void marks_tidy(cluster *c);

/* ---- stock.c: stored entries and letters, as an operator handles them ---- */

enum { STOCK_STEP = 64 }; /* The most in one call. */

#define STOCK_NEW UINT64_MAX

typedef struct {
    stream_id stream;
    uint64_t sequence; /* 0 if it is not there; STOCK_NEW if it is yet to be stored. */
    queue_destination *destination;
    parcel parcel;
} stock_item;

/* Reads a stream onwards, asking for many messages at once where they lie close together. */
typedef struct {
    stream_id stream;
    queue_destination *destination; /* NULL for all. */
    uint64_t after;
    stock_item page[STOCK_STEP];
    size_t count;
} stock_reader;

/* An empty page is the end. */
bool stock_read_page(cluster *c, stock_reader *reader, arena *memory, error *err);

/* Fills in items that have their stream and sequence number. */
bool stock_read(cluster *c, stock_item *items, size_t count, arena *memory, error *err);

/* Stores them as new messages, with new stamps. These two pass over items that are not there. */
bool stock_write(cluster *c, const stock_item *items, size_t count, arena *memory, error *err);

/* Adds to `done` how many this call removed. */
bool stock_delete(cluster *c, const stock_item *items, size_t count, arena *memory, uint64_t *done,
                  error *err);

/* Marks the parts that another of their key follows, so that a window which is over waits for them all. */
void stock_chain_parts(stock_item *items, size_t count);

/* Makes an entry or a letter an entry that is due now, and has not been tried. */
void stock_refresh(cluster *c, stock_item *item);

/* Ends an operator's change: this node's counts and rosters show it. Returns `ok`. */
bool stock_conclude(cluster *c, bool ok);

/* ---- queue/admin.h: stats.c, backlog_admin.c, letter_admin.c, import.c, blob_names.c ---- */

bool jetstream_visit_stats(queue *q, void (*visit)(void *, const queue_stats *), void *context, error *err);
bool jetstream_peek(queue *q, queue_destination *destination, size_t max_count,
                    void (*visit)(void *, const queue_waiting *), void *context, error *err);
bool jetstream_move(queue *q, queue_destination *from, queue_destination *to, uint64_t *count, error *err);
bool jetstream_purge(queue *q, queue_destination *destination, uint64_t *count, error *err);
bool jetstream_move_letters(cluster *c, queue_destination *from, queue_destination *to, error *err);
bool jetstream_visit_letters(queue *q, const queue_letter_filter *filter, size_t max_count,
                             bool (*visit)(void *, const queue_stored_letter *), void *context, error *err);
bool jetstream_replay_letters(queue *q, const uint64_t *ids, size_t count, uint64_t *done, error *err);
bool jetstream_purge_letters(queue *q, const uint64_t *ids, size_t count, uint64_t *done, error *err);
bool jetstream_export(queue *q, queue_destination *destination, queue_receiver *receive, void *context,
                      error *err);
bool jetstream_import(queue *q, queue_destination *destination, const queue_waiting *entries, size_t count,
                      error *err);
bool jetstream_import_letters(queue *q, const queue_stored_letter *letters, size_t count, error *err);
bool jetstream_blob_last_named(queue *q, slice blob, int64_t *when_ms, error *err);
bool jetstream_forget_blobs(queue *q, int64_t before_ms, error *err);
