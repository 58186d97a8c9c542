/* One connection of the client: connect, write a request while listening for an early answer, read the
 * response, and rest until the next call. Whatever ends a call is the last thing that a function does. */
#include "http/client_connection.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    LARGEST_HEAD = 256 << 10,
    /* To keep its connection, a truncating call reads this much more than it wants, for this long. */
    MOST_SKIPPED_BYTES = 64 << 10,
    LONGEST_SKIP_MS = 250,
    LONGEST_CONNECT_MS = 2000, /* While there are other addresses to try. */
    MOST_READS_PER_TURN = 16,
};

static network_client *client_of(const client_connection *c) {
    return c->origin->client;
}

/* Parts the connection from its call, and returns the reader for the caller to give back. */
static http_reader *detach(client_connection *c) {
    http_reader *reader = c->reader;
    if (c->call) c->call->running.state = NULL;
    c->call = NULL;
    c->reader = NULL;
    timer_stop(client_of(c)->loop, &c->give_up);
    loop_cancel(&c->resume);
    return reader;
}

void client_connection_close(client_connection *c) {
    http_reader *reader = detach(c);
    if (reader) reader_pool_give(&client_of(c)->readers, reader);
    if (list_holds(&c->origin->idle, &c->idle_link)) list_remove(&c->origin->idle, &c->idle_link);
    stream_close(&c->stream);
}

static void on_closed(stream *s) {
    client_connection *c = CONTAINER_OF(s, client_connection, stream);
    buffer_free(&c->head);
    free(c);
}

static bool has_status(const client_connection *c) {
    return c->reader && c->reader->message.has_head;
}

static void fail(client_connection *c, const error *cause) {
    network_client *client = client_of(c);
    http_call *call = c->call;
    error err = *cause;
    bool body_too_large = err.kind == ERROR_TOO_LARGE && has_status(c);
    if (!body_too_large && err.kind != ERROR_NO_MEMORY) err.kind = ERROR_UNAVAILABLE;
    client_connection_close(c);
    call_fail(client, call, &err);
}

/* Ends the call with the response, or with as much of it as there is. */
static void deliver(client_connection *c) {
    network_client *client = client_of(c);
    http_call *call = c->call;
    const http_message *message = &c->reader->message;
    http_response response = {.status = message->status, .headers = reader_headers(c->reader)};
    error err;
    bool intact = reader_body(c->reader, call->max_body, &response.body, &err);
    if (!intact && !call->truncate) {
        error_prefix(&err, "in the answer");
        fail(c, &err);
        return;
    }
    response.truncated = !intact || !message->is_whole;

    bool reusable = message->is_whole && message->keep_alive && c->sent_all && !reader_has_more(c->reader) &&
                    !stream_holds_input(&c->stream);
    http_reader *reader = detach(c);
    if (reusable) {
        stream_watch(&c->stream, true, false);
        origin_keep(c->origin, c);
    } else {
        client_connection_close(c);
    }
    call_succeed(client, call, &response, reader);
}

void client_connection_abort(client_connection *c, const error *cause) {
    if (c->call->truncate && has_status(c))
        deliver(c);
    else
        fail(c, cause);
}

/* The peer may have closed a kept connection just as it was taken. That says nothing about the request. */
static void lose(client_connection *c, const error *cause) {
    http_call *call = c->call;
    if (!c->reused || c->heard) {
        client_connection_abort(c, cause);
        return;
    }
    client_connection_close(c);
    call_connect(call);
}

/* Returns whether the call wants more input. If not, it has ended. */
static bool parse(client_connection *c) {
    for (;;) {
        error err;
        reader_event event = reader_parse(c->reader, &err);
        bool interim = c->reader->message.status < 200;
        if (event == READER_MORE) return true;
        if (event == READER_WHOLE && !interim) {
            deliver(c);
            return false;
        }
        if (event == READER_WHOLE) reader_next(c->reader);
        if (event == READER_HEAD && !c->call->truncate && !reader_check_length(c->reader, &err))
            event = READER_FAILED;
        if (event == READER_FAILED) {
            error_prefix(&err, "in the answer");
            client_connection_abort(c, &err);
            return false;
        }
    }
}

static void on_end_of_input(client_connection *c) {
    if (reader_finish(c->reader)) {
        deliver(c);
        return;
    }
    error err;
    error_format(&err, ERROR_UNAVAILABLE, "the connection was closed %s",
                 c->heard ? "in the middle of the answer" : "without an answer");
    lose(c, &err);
}

static void wait_for_peer(client_connection *c) {
    loop *l = client_of(c)->loop;
    if (c->reader->message.body_len > c->call->max_body && c->call->truncate &&
        !timer_running(l, &c->give_up))
        timer_start(l, &c->give_up, LONGEST_SKIP_MS);
    stream_watch(&c->stream, true, c->writing);
}

static void read_response(client_connection *c) {
    for (int reads = 0; reads < MOST_READS_PER_TURN; reads++) {
        size_t room, count;
        error err;
        char *space = reader_pool_space(&client_of(c)->readers, c->reader, &room);
        if (!space) {
            error_no_memory(&err);
            client_connection_abort(c, &err);
            return;
        }
        switch (stream_read(&c->stream, space, room, &count, &err)) {
        case STREAM_WAIT:
            wait_for_peer(c);
            return;
        case STREAM_ENDED:
            on_end_of_input(c);
            return;
        case STREAM_FAILED:
            lose(c, &err);
            return;
        case STREAM_DONE:
            c->heard = true;
            reader_fill(c->reader, count);
            if (!parse(c)) return;
        }
    }
    loop_yield(client_of(c)->loop, &c->resume);
}

/* False if that ended the attempt. A peer that takes no more may have answered, so reading goes on. */
static bool write_request(client_connection *c) {
    error err;
    stream_status status = stream_write(&c->stream, &c->request, &err);
    c->writing = status == STREAM_WAIT;
    c->sent_all = status == STREAM_DONE;
    if (status == STREAM_FAILED) lose(c, &err);
    return status != STREAM_FAILED;
}

static void write_head(buffer *head, const http_call *call) {
    const http_url *url = call->url;
    buffer_clear(head);
    buffer_add(head, call->method);
    buffer_add_char(head, ' ');
    buffer_add(head, call->target.len ? call->target : url->target);
    buffer_add(head, SLICE(" HTTP/1.1\r\n"));
    header_write(head, SLICE("Host"), url->authority);
    if (url->authorization.len && !header_lines_have(call->header_lines, SLICE("authorization")))
        header_write(head, SLICE("Authorization"), url->authorization);
    buffer_add(head, call->header_lines);

    size_t len = 0;
    for (size_t i = 0; i < call->body_count; i++)
        len += call->body[i].len;
    if (len || !(slice_equal(call->method, SLICE("GET")) || slice_equal(call->method, SLICE("HEAD")))) {
        buffer_add(head, SLICE("Content-Length: "));
        buffer_add_u64(head, len);
        buffer_add(head, SLICE("\r\n"));
    }
    buffer_add(head, SLICE("\r\n"));
}

static void send_call(client_connection *c) {
    const http_call *call = c->call;
    reader_options options = {
        .max_head = LARGEST_HEAD,
        .max_body = MIN(call->max_body, SIZE_MAX / 2) + (call->truncate ? MOST_SKIPPED_BYTES : 0),
        .is_response = true,
        .answers_head = slice_equal(call->method, SLICE("HEAD")),
    };
    c->reader = reader_pool_take(&client_of(c)->readers, &options);
    c->heard = false;
    write_head(&c->head, call);
    if (!c->reader || c->head.failed) {
        error err;
        error_no_memory(&err);
        fail(c, &err);
        return;
    }
    c->request = (outgoing){buffer_slice(&c->head), call->body, call->body_count};
    if (write_request(c)) stream_watch(&c->stream, true, c->writing);
}

void client_connection_reuse(client_connection *c, http_call *call) {
    c->call = call;
    c->reused = true;
    call->running.state = c;
    send_call(c);
}

static void try_next_address(client_connection *c, int failure) {
    http_call *call = c->call;
    size_t tried = c->addresses_tried;
    error err;
    error_format_errno(&err, failure, "cannot connect");
    client_connection_close(c);
    client_connection_open(call, tried, &err);
}

static void on_connect_result(client_connection *c) {
    int failure = 0;
    socklen_t size = sizeof failure;
    if (getsockopt(c->stream.socket.fd, SOL_SOCKET, SO_ERROR, &failure, &size) != 0) failure = errno;
    if (failure) {
        try_next_address(c, failure);
        return;
    }
    c->connected = true;
    c->origin->last_good = c->address;
    timer_stop(client_of(c)->loop, &c->give_up);
    send_call(c);
}

static void on_give_up(timer *t) {
    client_connection *c = CONTAINER_OF(t, client_connection, give_up);
    if (c->connected)
        deliver(c);
    else
        try_next_address(c, ETIMEDOUT);
}

/* Between calls a peer has nothing to say but goodbye, apart from TLS's own messages. */
static void check_idle(client_connection *c) {
    char byte;
    size_t count;
    error ignored;
    if (stream_read(&c->stream, &byte, 1, &count, &ignored) != STREAM_WAIT) client_connection_close(c);
}

static void on_ready(stream *s) {
    client_connection *c = CONTAINER_OF(s, client_connection, stream);
    if (!c->call)
        check_idle(c);
    else if (!c->connected)
        on_connect_result(c);
    else if (!c->writing || write_request(c))
        read_response(c);
}

static void on_resume(task *t) {
    on_ready(&CONTAINER_OF(t, client_connection, resume)->stream);
}

static client_connection *start_connecting(client_origin *origin, const socket_address *address, error *err) {
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    bool started =
        fd >= 0 && (connect(fd, &address->any, socket_address_size(address)) == 0 || errno == EINPROGRESS);
    client_connection *c = started ? malloc(sizeof *c) : NULL;
    if (!c) {
        error_format_errno(err, errno, "cannot connect");
        if (fd >= 0) close(fd);
        return NULL;
    }
    *c = (client_connection){.origin = origin,
                             .address = *address,
                             .stream = {.on_ready = on_ready, .on_closed = on_closed},
                             .give_up.fire = on_give_up,
                             .resume.run = on_resume};
    if (!stream_open(&c->stream, origin->client->loop, fd, origin->tls, origin->url.host.ptr, err)) {
        free(c);
        return NULL;
    }
    stream_watch(&c->stream, false, true);
    return c;
}

void client_connection_open(http_call *call, size_t tried, const error *failure) {
    client_origin *origin = call->running.owner;
    error err = *failure;
    for (const socket_address *address; (address = origin_address(origin, tried));) {
        tried++;
        client_connection *c = start_connecting(origin, address, &err);
        if (!c) continue;
        c->addresses_tried = tried;
        c->call = call;
        call->running.state = c;
        if (tried < origin->addresses.count) {
            int64_t share = call->timeout_ms / (int64_t)origin->addresses.count;
            timer_start(origin->client->loop, &c->give_up,
                        share > 0 ? MIN(share, LONGEST_CONNECT_MS) : LONGEST_CONNECT_MS);
        }
        return;
    }
    origin_doubt_addresses(origin);
    if (err.kind != ERROR_NO_MEMORY) err.kind = ERROR_UNAVAILABLE;
    call_fail(origin->client, call, &err);
}
