/* Sinks that the host program receives. To delivery they look like an HTTP receiver, so the same rules for
 * retries and dead letters hold. */
#pragma once

#include "http/client.h"

typedef struct weir_delivery host_delivery;

typedef struct {
    /* On a worker's thread. `json` has a NUL after it, and lasts until the delivery is settled. */
    void (*deliver)(void *context, slice sink, host_delivery *delivery, slice json);
    void *context;
} host_sinks;

/* From any thread, exactly once for each delivery, even after it has timed out or its engine is gone.
 * `body` is copied. */
void host_delivery_settle(host_delivery *delivery, int status, slice body);

/* For one loop's thread. */
http_client *host_client_create(loop *l, host_sinks sinks, error *err);

/* After its calls have ended or been cancelled. Takes NULL. */
void host_client_free(http_client *client);
