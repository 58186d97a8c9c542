/* What the real client's files share. client.c leads each call from its start to its callback,
 * client_origin.c keeps addresses and idle connections, and client_connection.c speaks HTTP. */
#pragma once

#include "base/map.h"
#include "http/lookup.h"
#include "http/reader_pool.h"
#include "http/stream.h"

typedef struct {
    http_client table;
    loop *loop;
    http_client_options options;
    list calls;
    map origins;
    buffer key;               /* Scratch, for finding an origin. */
    tls_context *default_tls; /* Made on first use. */
    reader_pool readers;
    bool in_callback, closed;
} network_client;

/* A scheme, host and port, with one TLS context. It lasts as long as anything uses it. */
typedef struct {
    map_entry entry;
    network_client *client;
    http_url url;
    tls_context *tls;
    size_t call_count;
    list idle; /* The last was used last. */
    timer sweep;

    address_list addresses;
    socket_address last_good;
    int64_t looked_up_at_ms, stale_at_ms;
    lookup *lookup;
    error lookup_failure; /* Why there are no addresses. */
} client_origin;

/* While a call runs, `running.owner` is its origin and `running.state` its connection, once it has them. */
typedef struct {
    client_origin *origin;
    stream stream;
    socket_address address;
    size_t addresses_tried;
    timer give_up; /* On this address, for the next. */
    bool connected, reused;

    http_call *call;
    buffer head;
    outgoing request;
    bool writing, sent_all;
    http_reader *reader;
    bool heard; /* Some of an answer has come. */
    task resume;

    list_link idle_link;
    int64_t idle_since_ms;
} client_connection;

/* client.c */

/* Ends a call that has no connection any more. `reader` holds the response, and is given back. */
void call_succeed(network_client *client, http_call *call, const http_response *response,
                  http_reader *reader);
void call_fail(network_client *client, http_call *call, const error *cause);

/* Has the call open a new connection, once the origin's addresses are fresh. */
void call_connect(http_call *call);

/* Goes on with the calls that waited for the origin's addresses. */
void calls_resume(client_origin *origin);

/* client_origin.c */

client_origin *origin_find(network_client *client, const http_call *call, error *err);
void origin_free(client_origin *origin);

/* Looks the name up again if it is time to. False while that is under way. */
bool origin_refresh(client_origin *origin);

/* The address to try after `tried` others, starting from the one that worked last. NULL after all. */
const socket_address *origin_address(const client_origin *origin, size_t tried);

/* No address worked, so they may have changed. */
void origin_doubt_addresses(client_origin *origin);

/* Keeps an idle connection, or closes it if the name has moved on. */
void origin_keep(client_origin *origin, client_connection *c);
client_connection *origin_take(client_origin *origin);

/* client_connection.c */

/* Connects for the call, and sends it. `tried` addresses have failed, the last one with `failure`. */
void client_connection_open(http_call *call, size_t tried, const error *failure);

/* Sends the call on a connection that was idle. */
void client_connection_reuse(client_connection *c, http_call *call);

/* Ends its call, for a reason from outside or in. A truncating call may still succeed. */
void client_connection_abort(client_connection *c, const error *cause);

/* Leaves its call, if it has one, without a connection. */
void client_connection_close(client_connection *c);
