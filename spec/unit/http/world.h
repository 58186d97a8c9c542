/* One loop with a real server and a real client on loopback, and bare sockets to play their peers.
 * All is on the test's thread: whatever waits turns the loop meanwhile. */
#pragma once

#include <uv.h>

#include "http/client.h"
#include "http/listener.h"
#include "http/server.h"
#include "unit.h"

enum { MOST_PEERS = 64, MOST_HELD = 16 };

typedef struct {
    int fd;
    buffer input, message;
    bool ended, was_reset;
} peer;

/* The server echoes each body, with what it saw in x- headers. It holds back requests for /hold, and
 * refuses those for /private at their head. */
typedef struct {
    uv_loop_t uv;
    loop *loop;
    http_limits limits;
    http_listener *listener;
    http_server *server;
    http_client *client;
    size_t accepted, heads, requests, refusals;
    http_exchange *held[MOST_HELD];
    size_t held_count;
    bool drained;

    peer peers[MOST_PEERS];
    size_t peer_count;
    int door; /* A bare listening socket, for tests that play the server. */
    uint16_t door_port;
} world;

int world_setup(void **state);
int world_teardown(void **state);

#define WORLD_TEST(name)             \
    static void name##_in(world *w); \
    static void name(void **state) { \
        name##_in(*state);           \
    }                                \
    static void name##_in(world *w)
#define world_test(name) cmocka_unit_test_setup_teardown(name, world_setup, world_teardown)

/* One turn of the loop. Fails the test if `since_ns` is long ago. */
void world_turn(world *w, uint64_t since_ns, const char *awaited);
#define await(w, condition)                                 \
    for (uint64_t since = clock_steady_ns(); !(condition);) \
    world_turn(w, since, #condition)

/* Enough turns for whatever has been sent on loopback to take effect. */
void world_settle(world *w);

void world_listen(world *w, const char *address);
uint16_t world_port(const world *w);
void world_replace_client(world *w, const http_client_options *options);
void world_on_drained(void *context);

/* Answers the oldest held request with 202. */
void world_answer_held(world *w);

peer *peer_connect(world *w);
peer *peer_accept(world *w);
void peer_send_bytes(world *w, peer *p, slice bytes);
void peer_send(world *w, peer *p, const char *format, ...) PRINTF_LIKE(3, 4);

/* The next message, through the end of its Content-Length; or its head alone. */
const char *peer_receive(world *w, peer *p);
const char *peer_receive_head(world *w, peer *p);

/* Takes what has come, without waiting. True once the other side has closed. */
bool peer_poll(peer *p);

/* Waits for an orderly close, with nothing before it. */
void peer_expect_end(world *w, peer *p);
void peer_close(peer *p);
void peer_reset(peer *p);

/* A call and what came of it. */
typedef struct {
    http_call call;
    http_url url;
    slice body;
    int done_count, status;
    bool truncated;
    buffer headers, answer;
    error err;
} attempt;

/* A POST of "ping" with generous limits, to adjust and then start. */
void attempt_init(attempt *a, const char *url_format, ...) PRINTF_LIKE(2, 3);
void attempt_run(world *w, attempt *a);
void attempt_free(attempt *a);

/* These append to `out`: bytes with no short period, and gzip of `plain`. */
slice add_noise(buffer *out, size_t len);
slice add_gzip(buffer *out, slice plain);
