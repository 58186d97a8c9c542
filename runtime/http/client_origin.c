#include <stdlib.h>

#include "http/client_connection.h"

/* However often connecting fails, a name that has addresses is looked up no more often than this. */
enum { LEAST_ADDRESS_MS = 1000 };

static client_connection *idle_connection(list_link *link) {
    return CONTAINER_OF(link, client_connection, idle_link);
}

void origin_free(client_origin *origin) {
    list_each (link, &origin->idle)
        client_connection_close(idle_connection(link));
    if (origin->lookup) lookup_cancel(origin->lookup);
    timer_stop(origin->client->loop, &origin->sweep);
    map_remove(&origin->client->origins, &origin->entry);
    tls_release(origin->tls);
    url_free(&origin->url);
    free(origin->addresses.items);
    free(origin);
}

/* Closes what has been idle too long. An origin stays while its lookup runs, so it never has two. */
static void sweep(timer *t) {
    client_origin *origin = CONTAINER_OF(t, client_origin, sweep);
    loop *l = origin->client->loop;
    int64_t idle_ms = origin->client->options.idle_ms;
    list_each (link, &origin->idle) {
        int64_t left = idle_connection(link)->idle_since_ms + idle_ms - loop_now_ms(l);
        if (left > 0) {
            timer_start(l, t, left);
            return;
        }
        client_connection_close(idle_connection(link));
    }
    if (origin->call_count || origin->lookup)
        timer_start(l, t, idle_ms);
    else
        origin_free(origin);
}

static client_origin *origin_create(network_client *client, const http_url *url, tls_context *tls,
                                    error *err) {
    client_origin *origin = calloc(1, sizeof *origin + client->key.len);
    if (origin)
        origin->entry.key = (slice){memcpy(origin + 1, client->key.ptr, client->key.len), client->key.len};
    if (!origin || !map_add(&client->origins, &origin->entry)) {
        free(origin);
        error_no_memory(err);
        return NULL;
    }
    origin->client = client;
    origin->tls = tls_retain(tls);
    origin->sweep.fire = sweep;
    if (!url_parse(url->origin, &origin->url, err)) {
        origin_free(origin);
        return NULL;
    }
    /* TLS needs the lookup's thread even for a plain address. */
    if (!tls && lookup_literal(url, &origin->addresses)) origin->stale_at_ms = INT64_MAX;
    timer_start(client->loop, &origin->sweep, client->options.idle_ms);
    return origin;
}

client_origin *origin_find(network_client *client, const http_call *call, error *err) {
    tls_context *tls = call->url->secure ? call->tls : NULL;
    if (call->url->secure && !tls) {
        if (!client->default_tls) client->default_tls = tls_client_create(&(tls_client_options){0}, err);
        tls = client->default_tls;
        if (!tls) return NULL;
    }
    uintptr_t identity = (uintptr_t)tls;
    buffer_clear(&client->key);
    buffer_add(&client->key, (slice){(const char *)&identity, sizeof identity});
    buffer_add(&client->key, call->url->origin);
    if (client->key.failed) {
        error_no_memory(err);
        return NULL;
    }
    map_entry *entry = map_find(&client->origins, buffer_slice(&client->key));
    return entry ? CONTAINER_OF(entry, client_origin, entry) : origin_create(client, call->url, tls, err);
}

/* The address's place in the list, or the list's length. */
static size_t index_of(const client_origin *origin, const socket_address *address) {
    size_t i = 0;
    while (i < origin->addresses.count &&
           memcmp(&origin->addresses.items[i].any, &address->any, socket_address_size(address)) != 0)
        i++;
    return i;
}

static bool is_outdated(const client_origin *origin, const client_connection *c) {
    return index_of(origin, &c->address) == origin->addresses.count;
}

/* While the name server is down, the addresses that it last gave are the best there are. */
static void note_lookup(client_origin *origin, address_list addresses, const error *err) {
    if (addresses.count || err->kind == ERROR_NOT_FOUND) {
        free(origin->addresses.items);
        origin->addresses = addresses;
    } else {
        free(addresses.items);
    }
    if (!addresses.count) error_format(&origin->lookup_failure, ERROR_UNAVAILABLE, "%s", err->message);
    origin->looked_up_at_ms = loop_now_ms(origin->client->loop);
    origin->stale_at_ms =
        origin->addresses.count ? origin->looked_up_at_ms + origin->client->options.address_ms : 0;
}

static void on_looked_up(void *context, address_list addresses, const error *err) {
    client_origin *origin = context;
    origin->lookup = NULL;
    note_lookup(origin, addresses, err);
    list_each (link, &origin->idle) {
        if (is_outdated(origin, idle_connection(link))) client_connection_close(idle_connection(link));
    }
    calls_resume(origin);
}

bool origin_refresh(client_origin *origin) {
    network_client *client = origin->client;
    if (origin->lookup) return false;
    if (loop_now_ms(client->loop) < origin->stale_at_ms) return true;
    lookup_options options = {&origin->url, origin->tls, &client->options, on_looked_up, origin};
    error err;
    origin->lookup = lookup_start(client->loop, &options, &err);
    if (!origin->lookup) note_lookup(origin, (address_list){0}, &err);
    return !origin->lookup;
}

const socket_address *origin_address(const client_origin *origin, size_t tried) {
    size_t count = origin->addresses.count;
    return tried < count ? &origin->addresses.items[(index_of(origin, &origin->last_good) + tried) % count]
                         : NULL;
}

void origin_doubt_addresses(client_origin *origin) {
    if (origin->stale_at_ms != INT64_MAX)
        origin->stale_at_ms = MIN(origin->stale_at_ms, origin->looked_up_at_ms + LEAST_ADDRESS_MS);
}

void origin_keep(client_origin *origin, client_connection *c) {
    if (is_outdated(origin, c)) {
        client_connection_close(c);
        return;
    }
    c->idle_since_ms = loop_now_ms(origin->client->loop);
    list_append(&origin->idle, &c->idle_link);
}

client_connection *origin_take(client_origin *origin) {
    list_link *link = origin->idle.last;
    if (!link) return NULL;
    list_remove(&origin->idle, link);
    return idle_connection(link);
}
