/* Serves the admin socket and the metrics port, on threads of its own, so that no worker waits for an
 * operator. A loop answers status, metrics and taps; a second thread does, one at a time, what may take long.
 *
 * The normal sequence: create, before the engine starts; end reloads, before it drains; free, after that.
 * The calls block, are for any thread but a worker's, and keep a lent loop turning. */
#pragma once

#include "admin/perform.h"
#include "admin/tap.h"

typedef struct admin_server admin_server;

/* All that it points to outlives the server. */
typedef struct {
    admin_subject subject;
    tap_set *taps;        /* The engine's observer. */
    const char *data_dir; /* Locked. NULL for no socket. */
    const char *metrics;  /* HOST:PORT, or NULL. */
    logger *log;
} admin_server_options;

/* Fails if the metrics port cannot be had. A socket that cannot be made, as on a full disk, is a warning. */
admin_server *admin_server_create(const admin_server_options *options, error *err);

/* Waits for a reload that is under way, and refuses later ones. Takes NULL. */
void admin_server_end_reloads(admin_server *server);

/* Gives taps their last lines, and finishes the request under way. Takes NULL. */
void admin_server_free(admin_server *server);
