/* Joins HTTP to ingress. The first worker accepts connections, and deals them out in turn. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "engine/parts.h"

static void send_answer(void *exchange, int status, slice header_lines, slice body) {
    http_answer(exchange, status, header_lines, &body, 1);
}

static script_request request_of(const http_exchange *exchange) {
    return (script_request){.method = exchange->method,
                            .path = exchange->path,
                            .query = exchange->query,
                            .headers = exchange->headers,
                            .body = exchange->body};
}

static void screen(worker *w, http_exchange *exchange, bool draining) {
    script_request head = request_of(exchange);
    ingress_screen(w->ingress, &head, draining, (responder){send_answer, exchange});
}

static void on_head(void *context, http_exchange *exchange) {
    screen(context, exchange, false);
}

static void on_late_head(void *context, http_exchange *exchange) {
    screen(context, exchange, true);
}

static void on_request(void *context, http_exchange *exchange) {
    const worker *w = context;
    script_request request = request_of(exchange);
    ingress_take(w->ingress, &request, (responder){send_answer, exchange});
}

static void on_refusal(void *context, int status, const char *cause) {
    worker *w = context;
    counter_add(&w->received.refused_requests, 1);
    log_limited(w->engine->options.log, LOG_LEVEL_DEBUG, SLICE(""), "a request got %d: %s", status, cause);
}

static http_server *make_server(worker *w, void (*head)(void *, http_exchange *), error *err) {
    http_server_options options = {.limits = &w->engine->limits,
                                   .tls = w->tls,
                                   .on_head = head,
                                   .on_request = on_request,
                                   .on_refusal = on_refusal,
                                   .context = w};
    return http_server_create(w->loop, &options, err);
}

bool serve_open(worker *w, error *err) {
    return !w->engine->options.listen || (w->server = make_server(w, on_head, err));
}

static void adopt(worker *w, int fd) {
    http_server *server = w->draining ? w->late_server : w->server;
    if (server)
        http_server_adopt(server, fd);
    else
        close(fd);
}

typedef struct {
    task task;
    worker *worker;
    int fd;
} handover;

static void on_handover(task *t) {
    handover *h = CONTAINER_OF(t, handover, task);
    adopt(h->worker, h->fd);
    free(h);
}

static void on_connection(void *context, int fd) {
    engine *e = context;
    worker *w = &e->workers[e->next_connection++ % e->worker_count];
    handover *h = w == e->workers ? NULL : malloc(sizeof *h);
    if (!h) {
        adopt(e->workers, fd);
        return;
    }
    *h = (handover){.task.run = on_handover, .worker = w, .fd = fd};
    loop_post(w->loop, &h->task);
}

bool serve_listen(worker *first, error *err) {
    engine *e = first->engine;
    http_listener_options options = {
        .address = e->options.listen, .on_connection = on_connection, .context = e, .log = e->options.log};
    e->listener = http_listener_open(first->loop, &options, err);
    if (!e->listener) return false;
    snprintf(e->address, sizeof e->address, "%s://%s", first->tls ? "https" : "http",
             http_listener_address(e->listener));
    return true;
}

static void on_drained(void *context) {
    ((worker *)context)->server_busy = false;
}

void serve_drain(worker *w) {
    if (!w->server) return;
    w->server_busy = true;
    http_server_drain(w->server, on_drained);
    error err;
    w->late_server = make_server(w, on_late_head, &err);
}

void serve_close(worker *w) {
    if (w->index == 0) {
        http_listener_close(w->engine->listener);
        w->engine->listener = NULL;
    }
    http_server_close(w->server);
    http_server_close(w->late_server);
    tls_release(w->tls);
    w->server = w->late_server = NULL;
    w->tls = NULL;
    w->server_busy = false;
}
