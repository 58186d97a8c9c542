#include "http/server.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/units.h"
#include "http/server_connection.h"

/* Connections over the limit get a moment to hear why. Beyond this many, they are just closed. */
enum { MOST_SURPLUS = 128, SURPLUS_WAIT_MS = 1000 };

enum { LARGEST_GATHERED_BODY = 16 << 10 };

void http_limits_init(http_limits *limits) {
    *limits = (http_limits){
        .body = 16 << 20, .headers = 64 << 10, .connections = 10000, .buffered = 256 << 20, .read_ms = 30000};
}

static void report_drained(task *t) {
    http_server *server = CONTAINER_OF(t, http_server, report_drained);
    void (*on_drained)(void *) = server->on_drained;
    server->on_drained = NULL;
    if (on_drained) on_drained(server->options.context);
}

http_server *http_server_create(loop *l, const http_server_options *options, error *err) {
    http_server *server = malloc(sizeof *server);
    if (!server) {
        error_no_memory(err);
        return NULL;
    }
    *server = (http_server){
        .loop = l, .options = *options, .readers.loop = l, .report_drained.run = report_drained};
    tls_retain(options->tls);
    return server;
}

void http_server_set_tls(http_server *server, tls_context *tls) {
    tls_retain(tls);
    tls_release(server->options.tls);
    server->options.tls = tls;
}

/* A closed server may outlive its loop and its limits by a turn, so this touches neither. */
static void finish_if_empty(http_server *server) {
    if (server->connections.first) return;
    if (server->closed)
        free(server);
    else if (server->draining)
        loop_defer(server->loop, &server->report_drained);
}

static void free_if_unused(server_connection *c) {
    if (!c->stream_closed || c->with_owner) return;
    http_server *server = c->server;
    list_remove(&server->connections, &c->link);
    free(c);
    finish_if_empty(server);
}

static void on_stream_closed(stream *s) {
    server_connection *c = CONTAINER_OF(s, server_connection, stream);
    c->stream_closed = true;
    free_if_unused(c);
}

void connection_release(server_connection *c) {
    http_server *server = c->server;
    if (c->reader) reader_pool_give(&server->readers, c->reader);
    if (server->closed) reader_pool_clear(&server->readers);
    c->reader = NULL;
    budget_leave(c);
    free_if_unused(c);
}

void connection_close(server_connection *c) {
    if (c->state == CONNECTION_CLOSED) return;
    http_server *server = c->server;
    c->state = CONNECTION_CLOSED;
    if (c->surplus)
        server->surplus_count--;
    else
        server->options.limits->open_connections--;
    timer_stop(server->loop, &c->timer);
    loop_cancel(&c->resume);
    loop_cancel(&c->flush);
    stream_close(&c->stream);
    buffer_free(&c->unsent);
    if (!c->with_owner) connection_release(c);
}

/* Deadlines move with every request. The timer follows only when it would be late, or has fired. */
void connection_allow(server_connection *c, int64_t ms) {
    loop *l = c->server->loop;
    if (c->surplus) ms = MIN(ms, SURPLUS_WAIT_MS);
    c->deadline_ms = loop_now_ms(l) + MIN(ms, INT64_MAX / 4);
    if (!timer_running(l, &c->timer) || c->timer.node.key > c->deadline_ms) timer_start(l, &c->timer, ms);
}

/* The loop may have been the slow one, so what has arrived meanwhile is read first. */
static void end_reading(server_connection *c) {
    http_server *server = c->server;
    connection_read(c);
    if (c->state != CONNECTION_READING || list_holds(&server->paused, &c->paused_link) ||
        timer_running(server->loop, &c->timer))
        return;
    if (c->surplus) {
        connection_refuse_surplus(c);
    } else if (c->reader) {
        error err;
        error_format(&err, ERROR_UNAVAILABLE, "the request did not arrive within %s",
                     units_duration(server->options.limits->read_ms).text);
        connection_refuse(c, 408, err.message);
    } else {
        connection_close(c);
    }
}

static void on_timer(timer *t) {
    server_connection *c = CONTAINER_OF(t, server_connection, timer);
    if (c->state == CONNECTION_HANDLING) return;
    int64_t left = c->deadline_ms - loop_now_ms(c->server->loop);
    if (left > 0)
        timer_start(c->server->loop, t, left);
    else if (c->state == CONNECTION_READING)
        end_reading(c);
    else
        connection_close(c);
}

void connection_refuse_surplus(server_connection *c) {
    error err;
    error_format(&err, ERROR_UNAVAILABLE, "too many connections: the limit is %zu",
                 (size_t)c->server->options.limits->connections);
    connection_refuse(c, 503, err.message);
}

static void on_ready(stream *s) {
    server_connection *c = CONTAINER_OF(s, server_connection, stream);
    switch (c->state) {
    case CONNECTION_READING:
        if (c->unsent.len) connection_flush(c);
        connection_read(c);
        budget_wake(c->server);
        break;
    case CONNECTION_HANDLING:
        /* Most peers are silent until they are answered, so watching stops only for those that are not. */
        stream_watch(s, false, false);
        break;
    case CONNECTION_WRITING:
        connection_flush(c);
        break;
    case CONNECTION_LINGERING:
        connection_linger(c);
        break;
    case CONNECTION_CLOSED:
        break;
    }
}

/* Small requests are all read and then all handled, which keeps each step's code in the processor's cache.
 * A large one goes all its way at once, which keeps its bytes there. */
static void on_socket_ready(stream *s) {
    server_connection *c = CONTAINER_OF(s, server_connection, stream);
    on_ready(s);
    if (c->state == CONNECTION_HANDLING && c->exchange.body.len > LARGEST_GATHERED_BODY)
        loop_run_deferred(c->server->loop);
}

static void on_resume(task *t) {
    server_connection *c = CONTAINER_OF(t, server_connection, resume);
    if (c->state == CONNECTION_READING)
        on_ready(&c->stream);
    else if (c->state == CONNECTION_HANDLING && !c->with_owner)
        connection_hand_over(c);
}

static void on_flush(task *t) {
    connection_flush(CONTAINER_OF(t, server_connection, flush));
}

void http_server_adopt(http_server *server, int fd) {
    server_connection *c = malloc(sizeof *c);
    if (!c) {
        close(fd);
        return;
    }
    *c = (server_connection){.server = server,
                             .stream = {.on_ready = on_socket_ready, .on_closed = on_stream_closed},
                             .timer.fire = on_timer,
                             .resume.run = on_resume,
                             .flush.run = on_flush};
    error ignored;
    if (!stream_open(&c->stream, server->loop, fd, server->options.tls, NULL, &ignored)) {
        free(c);
        return;
    }
    list_append(&server->connections, &c->link);
    loop_cancel(&server->report_drained);

    http_limits *limits = server->options.limits;
    c->surplus = limits->open_connections++ >= limits->connections;
    if (c->surplus) {
        limits->open_connections--;
        if (++server->surplus_count > MOST_SURPLUS) {
            connection_close(c);
            return;
        }
    }
    connection_await_request(c);
}

void http_server_drain(http_server *server, void (*on_drained)(void *context)) {
    server->draining = true;
    server->on_drained = on_drained;
    /* An idle connection reads once more before it closes, in case a request has just come. */
    list_each (link, &server->connections) {
        server_connection *c = CONTAINER_OF(link, server_connection, link);
        if (c->state == CONNECTION_READING && !c->reader) loop_defer(server->loop, &c->resume);
    }
    finish_if_empty(server);
}

void http_server_close(http_server *server) {
    if (!server) return;
    server->closed = true;
    list_each (link, &server->connections) {
        server_connection *c = CONTAINER_OF(link, server_connection, link);
        if (c->flush.waits_in) connection_flush(c);
        connection_close(c);
    }
    timer_stop(server->loop, &server->look_for_room);
    loop_cancel(&server->report_drained);
    reader_pool_clear(&server->readers);
    buffer_free(&server->head);
    tls_release(server->options.tls);
    finish_if_empty(server);
}
