#include "engine/host_sink.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/units.h"

/* It lives on until the host has settled the last delivery. */
typedef struct {
    http_client client;
    loop *loop;
    host_sinks sinks;

    pthread_mutex_t lock; /* Guards what follows, and the `call` of each delivery. */
    size_t references;
} host_client;

struct weir_delivery {
    host_client *client;
    http_call *call; /* NULL once nobody waits for the answer. */
    task settled;
    int status;
    char *body;
    char json[];
};

static void release(host_client *client) {
    pthread_mutex_lock(&client->lock);
    bool last = --client->references == 0;
    pthread_mutex_unlock(&client->lock);
    if (!last) return;
    pthread_mutex_destroy(&client->lock);
    free(client);
}

static void delivery_free(host_delivery *delivery) {
    release(delivery->client);
    free(delivery->body);
    free(delivery);
}

static void cancel(http_client *base, http_call *call) {
    host_client *client = CONTAINER_OF(base, host_client, client);
    host_delivery *delivery = call->running.state;
    loop_cancel(&call->running.task);
    timer_stop(client->loop, &call->running.timer);
    call->running.state = NULL;
    if (!delivery) return;
    pthread_mutex_lock(&client->lock);
    delivery->call = NULL;
    pthread_mutex_unlock(&client->lock);
}

static void on_settled(task *t) {
    host_delivery *delivery = CONTAINER_OF(t, host_delivery, settled);
    http_call *call = delivery->call;
    if (call) {
        cancel(&delivery->client->client, call);
        http_response response = {.status = delivery->status,
                                  .body = slice_take(slice_of(delivery->body), call->max_body)};
        call->done(call, &response, NULL);
    }
    delivery_free(delivery);
}

void host_delivery_settle(host_delivery *delivery, int status, slice body) {
    host_client *client = delivery->client;
    delivery->status = status;
    delivery->body = body.len ? slice_dup(body) : NULL;
    /* While a call waits, its loop is still there. */
    pthread_mutex_lock(&client->lock);
    bool awaited = delivery->call != NULL;
    if (awaited) loop_post(client->loop, &delivery->settled);
    pthread_mutex_unlock(&client->lock);
    if (!awaited) delivery_free(delivery);
}

static void on_timeout(timer *t) {
    http_call *call = CONTAINER_OF(t, http_call, running.timer);
    cancel(call->running.owner, call);
    error err;
    error_set(&err, ERROR_UNAVAILABLE, "the host did not settle it within %s",
              units_duration(call->timeout_ms).text);
    call->done(call, NULL, &err);
}

static void hand_to_host(task *t) {
    http_call *call = CONTAINER_OF(t, http_call, running.task);
    host_client *client = CONTAINER_OF(call->running.owner, host_client, client);
    size_t len = 0;
    for (size_t i = 0; i < call->body_count; i++)
        len += call->body[i].len;
    host_delivery *delivery = malloc(sizeof *delivery + len + 1);
    if (!delivery) {
        error err;
        error_no_memory(&err);
        call->done(call, NULL, &err);
        return;
    }
    *delivery = (host_delivery){.client = client, .call = call, .settled.run = on_settled};
    char *end = delivery->json;
    for (size_t i = 0; i < call->body_count; i++) {
        if (call->body[i].len) end = mempcpy(end, call->body[i].ptr, call->body[i].len);
    }
    *end = '\0';

    pthread_mutex_lock(&client->lock);
    client->references++;
    pthread_mutex_unlock(&client->lock);
    call->running.state = delivery;
    if (call->timeout_ms) timer_start(client->loop, &call->running.timer, call->timeout_ms);
    client->sinks.deliver(client->sinks.context, call->label, delivery, (slice){delivery->json, len});
}

static void start(http_client *base, http_call *call) {
    call->running.owner = base;
    call->running.state = NULL;
    call->running.task.run = hand_to_host;
    call->running.timer.fire = on_timeout;
    loop_defer(CONTAINER_OF(base, host_client, client)->loop, &call->running.task);
}

http_client *host_client_create(loop *l, host_sinks sinks, error *err) {
    host_client *client = malloc(sizeof *client);
    if (!client) {
        error_no_memory(err);
        return NULL;
    }
    *client = (host_client){.client = {start, cancel}, .loop = l, .sinks = sinks, .references = 1};
    pthread_mutex_init(&client->lock, NULL);
    return &client->client;
}

void host_client_free(http_client *client) {
    if (client) release(CONTAINER_OF(client, host_client, client));
}
