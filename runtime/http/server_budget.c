/* Requests are charged for the memory that they hold, not for what they declare. When the buffers are
 * full, reading pauses. The oldest request goes on regardless, so its end always frees the next. */
#include "http/server_connection.h"

enum {
    ALWAYS_ALLOWED = 1 << 10, /* Of each request, so that probes are answered under any load. */
    LOOK_EVERY_MS = 10,       /* Other workers free memory without a word to this one. */
};

static size_t room_left(const http_server *server) {
    size_t limit = server->options.limits->buffered, used = server->options.limits->buffered_bytes;
    return used < limit ? limit - used : 0;
}

static bool is_oldest(const server_connection *c) {
    return c->server->busy.first == &c->busy_link;
}

void budget_enter(server_connection *c) {
    list *busy = &c->server->busy;
    if (list_holds(busy, &c->busy_link)) list_remove(busy, &c->busy_link);
    list_append(busy, &c->busy_link);
}

void budget_leave(server_connection *c) {
    http_server *server = c->server;
    if (list_holds(&server->busy, &c->busy_link)) list_remove(&server->busy, &c->busy_link);
    if (list_holds(&server->paused, &c->paused_link)) list_remove(&server->paused, &c->paused_link);
    budget_charge(c);
    budget_wake(server);
}

void budget_charge(server_connection *c) {
    size_t held = (c->reader ? reader_held(c->reader) : 0) + c->unsent.len;
    /* Unsigned addition wraps, so this subtracts too. */
    if (held != c->charged) c->server->options.limits->buffered_bytes += held - c->charged;
    c->charged = held;
}

size_t budget_allowance(const server_connection *c) {
    if (is_oldest(c)) return SIZE_MAX;
    size_t received = reader_received(c->reader), room = room_left(c->server);
    return received < ALWAYS_ALLOWED ? MAX(room, ALWAYS_ALLOWED - received) : room;
}

bool budget_has_room(const server_connection *c) {
    return is_oldest(c) || room_left(c->server) > 0;
}

static void look_for_room(timer *t) {
    http_server *server = CONTAINER_OF(t, http_server, look_for_room);
    budget_wake(server);
    if (server->paused.first) timer_start(server->loop, t, LOOK_EVERY_MS);
}

void budget_pause(server_connection *c) {
    http_server *server = c->server;
    stream_watch(&c->stream, false, false);
    loop_cancel(&c->resume);
    list_append(&server->paused, &c->paused_link);
    timer_stop(server->loop, &c->timer);
    c->deadline_ms -= loop_now_ms(server->loop);

    server->look_for_room.fire = look_for_room;
    if (!timer_running(server->loop, &server->look_for_room))
        timer_start(server->loop, &server->look_for_room, LOOK_EVERY_MS);
}

static void resume(server_connection *c) {
    list_remove(&c->server->paused, &c->paused_link);
    connection_allow(c, c->deadline_ms);
    loop_defer(c->server->loop, &c->resume);
}

/* One at a time: each that is resumed calls this again after its read. */
void budget_wake(http_server *server) {
    if (LIKELY(!server->paused.first) || server->closed) return;
    server_connection *oldest = CONTAINER_OF(server->busy.first, server_connection, busy_link);
    if (list_holds(&server->paused, &oldest->paused_link))
        resume(oldest);
    else if (room_left(server))
        resume(CONTAINER_OF(server->paused.first, server_connection, paused_link));
}
