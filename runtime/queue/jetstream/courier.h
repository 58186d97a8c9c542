/* Matches answers to requests, and a consumer's messages to whoever pulls from it. For one loop.
 *
 * Every request ends once, never inside the call that sent it: with its answer, or with NULL when nobody
 * listens, the connection is lost or its time is up. Requests live in their owners. */
#pragma once

#include "base/map.h"
#include "queue/jetstream/nats_client.h"

enum { COURIER_INBOX_SIZE = sizeof "_INBOX.0123456789abcdef", COURIER_PATIENCE_MS = 4000 };

typedef struct courier courier;

/* Zero it, and set `done`. */
typedef struct courier_request {
    void (*done)(struct courier_request *request, const nats_message *answer);
    /* It waits in order behind others like it, so that no burst swamps the server or delays a lease.
     * When one of them goes unanswered, those that wait fail too. */
    bool bulk;
    bool many_answers;   /* It is told of each, and ends with NULL. */
    int64_t patience_ms; /* 0 for COURIER_PATIENCE_MS. */

    /* The courier's own. */
    list_link link;
    list *waits_in;
    map_entry entry;
    uint64_t number;
    int64_t deadline_ms;
    size_t bytes;
    nats_outgoing *copy;
} courier_request;

typedef struct {
    const nats_message *message;
    uint64_t sequence;          /* In the stream. */
    uint64_t consumer_sequence; /* Rises by one with each delivery. */
} courier_delivery;

typedef enum { PULL_FULL, PULL_DRY, PULL_FAILED } pull_end;

typedef struct courier_consumer {
    const char *stream;
    map_entry name;
    void (*deliver)(struct courier_consumer *consumer, const courier_delivery *delivery);
    void (*pulled)(struct courier_consumer *consumer, pull_end end);

    /* The courier's own. */
    courier_request pull;
    size_t asked, received;
} courier_consumer;

struct courier {
    loop *loop;
    nats_client *client;
    char inbox[COURIER_INBOX_SIZE];
    /* Takes what other processes send to "INBOX.ask". */
    void (*question)(courier *c, const nats_message *message);

    uint64_t last_number;
    map by_number, consumers;
    list sent, waiting, failed;
    size_t bulk_count, bulk_bytes;
    task report_failures;
};

/* `c` is zeroed, but for `loop` and `question`. */
bool courier_open(courier *c, const queue_options *options, error *err);

/* Fails every request, until none is left. Free the client once the loop has ended. */
void courier_close(courier *c);

/* Ends the requests whose time is up. To be called several times a second. */
void courier_tick(courier *c);

void courier_send(courier *c, courier_request *request, nats_outgoing message);

/* Ends it, if it is under way, without calling back. */
void courier_cancel(courier *c, courier_request *request);

static inline bool courier_is_busy(const courier_request *request) {
    return request->waits_in != NULL;
}

/* Sends a message that needs no answer. */
void courier_tell(courier *c, const char *subject, slice data);

/* False when memory runs out. Unlistening also cancels the pull. */
bool courier_listen(courier *c, courier_consumer *consumer);
void courier_unlisten(courier *c, courier_consumer *consumer);

/* Asks for up to `count` messages, for up to `wait_ms`. With `until_dry` it ends sooner: when some have
 * come and no more are there. One pull at a time. */
typedef struct {
    size_t count, bytes;
    int64_t wait_ms;
    bool until_dry;
} pull_request;

void courier_pull(courier *c, courier_consumer *consumer, pull_request request);
