/* A real nats-server on loopback, and the JetStream back end on it. */
#pragma once

#include "rig.h"

/* Each rig has a queue name of its own. */
extern const rig_backend RIG_JETSTREAM;

/* Runs `tests` while the server does, and returns how many failed. Without a server, or in a build without
 * JetStream, it reports one skipped test instead. */
int with_nats_server(int (*tests)(const rig_backend *));
