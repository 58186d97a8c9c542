/* What the server's files share. server.c keeps the connections, server_request.c reads requests,
 * server_answer.c writes answers, and server_budget.c shares out limits.buffered.
 *
 * A turn of the loop reads all its requests, then handles them all, then writes their answers. Each kind of
 * work then finds its code in the processor's caches, and a peer is woken once for many answers. */
#pragma once

#include "http/reader_pool.h"
#include "http/server.h"
#include "http/stream.h"

struct http_server {
    loop *loop;
    http_server_options options;
    list connections; /* Closed ones too, until their memory can go. */
    size_t surplus_count;
    reader_pool readers;

    list busy;   /* Connections with a request in progress, the oldest first. */
    list paused; /* Those of them that wait for room in the buffers. */
    timer look_for_room;

    buffer head; /* Of the answer being written. */
    char date_line[sizeof "Date: Sun, 06 Nov 1994 08:49:37 GMT\r\n"];
    int64_t date_stale_at_ms;

    bool draining, closed;
    void (*on_drained)(void *context);
    task report_drained;
};

typedef enum {
    CONNECTION_READING,   /* Or idle, when it has no reader. */
    CONNECTION_HANDLING,  /* The owner has the request, or gets it in this turn. */
    CONNECTION_WRITING,   /* The socket has yet to take some of the answer. */
    CONNECTION_LINGERING, /* The last answer is out. Closing over unread input would destroy it. */
    CONNECTION_CLOSED,
} connection_state;

typedef struct {
    http_exchange exchange;
    http_server *server;
    stream stream;
    connection_state state;
    bool surplus;       /* It is over limits.connections, and only here to be told so. */
    bool with_owner;    /* The exchange is out, which keeps the reader and this struct alive. */
    bool answered;      /* If the request is still being read, then only to reach the next. */
    bool last;          /* No request follows this one. */
    bool stream_closed; /* libuv has let go. */

    http_reader *reader;
    buffer unsent;
    size_t unsent_start;
    size_t charged; /* Its share of limits.buffered_bytes. */

    int64_t deadline_ms; /* While paused, the time that was left. */
    timer timer;
    task resume, flush;
    list_link link, busy_link, paused_link;
} server_connection;

/* server.c */

void connection_close(server_connection *c);

/* Gives the reader back, and frees a closed connection that nothing refers to any more. */
void connection_release(server_connection *c);

/* Answers a connection that is over limits.connections. */
void connection_refuse_surplus(server_connection *c);

/* Gives the present state `ms` from now. */
void connection_allow(server_connection *c, int64_t ms);

/* server_request.c */

/* Reads and handles what has arrived, up to one request. */
void connection_read(server_connection *c);

/* Gives a whole request to the owner. */
void connection_hand_over(server_connection *c);

/* Once an answer is out: on to the next request. */
void connection_await_request(server_connection *c);

/* server_answer.c */

/* Sends "100 Continue". */
void connection_invite_body(server_connection *c);

/* Answers with an error of the server's own. */
void connection_refuse(server_connection *c, int status, const char *cause);

/* Writes more of what the socket did not take. */
void connection_flush(server_connection *c);

/* Throws away what a lingering connection has received. */
void connection_linger(server_connection *c);

/* server_budget.c */

/* Puts its request last in line, or takes it out of line. */
void budget_enter(server_connection *c);
void budget_leave(server_connection *c);

/* Brings its share up to date with what it holds. */
void budget_charge(server_connection *c);

/* How many bytes it may read now. */
size_t budget_allowance(const server_connection *c);

/* Whether it may take an amount that is not known beforehand. */
bool budget_has_room(const server_connection *c);

/* Stops its reading and its clock until there is room. */
void budget_pause(server_connection *c);

/* Resumes whoever may go on. */
void budget_wake(http_server *server);
