/* A connection to NATS, and one inbox on it. It reconnects by itself.
 *
 * All calls and handlers are on one loop, whose thread takes no signals and is no worker's: connecting
 * and writing can block it for a few seconds. */
#pragma once

#include "queue/queue.h"

typedef struct nats_client nats_client;

/* Valid until the handler returns. */
typedef struct {
    slice subject, reply, data; /* The subject and the reply are NUL-terminated. */
    int status;                 /* Of a message from the server itself, such as 404. Otherwise 0. */
} nats_message;

typedef struct {
    const char *subject;
    slice data;
    bool conditional; /* It is stored only if its subject's last message is `revision`, or 0 for none. */
    uint64_t revision;
} nats_outgoing;

typedef struct {
    void (*message)(void *context, const nats_message *message);
    void (*lost)(void *context); /* Whatever was on its way may never arrive. */
    void *context;
} nats_handlers;

/* It receives what is sent to "INBOX.*". */
nats_client *nats_client_open(const queue_options *options, loop *l, const char *inbox,
                              nats_handlers handlers, error *err);

/* Tells the server that nobody is at the inbox any longer. Sending still works. */
void nats_client_stop_listening(nats_client *client);

/* Sends a request, and blocks for up to a second until it is answered. For closing. */
void nats_client_send_and_wait(nats_client *client, const char *subject, const char *text);

/* No handler is called afterwards. */
void nats_client_close(nats_client *client);

/* After it is closed, and its loop has ended. */
void nats_client_free(nats_client *client);

bool nats_client_connected(const nats_client *client);

/* Connects afresh if the server has ended the connection for good. */
void nats_client_revive(nats_client *client);

size_t nats_client_largest_message(const nats_client *client);

/* The servers' URLs, without credentials. Any thread. */
const char *nats_client_servers(const nats_client *client);

/* Messages leave together at the end of the turn. False if this one certainly will not. */
bool nats_client_send(nats_client *client, const nats_outgoing *message, const char *reply);
