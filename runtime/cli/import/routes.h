/* Triggers, Sequences and Parallels as sinks and routes. Each function is about the current resource.
 *
 * A Broker is a request path. A flow is a chain or a fan of sinks, linked by their `replies`, and has a
 * path too. One resource reaches another by that path, so they may refer to each other in any order. */
#pragma once

#include "cli/import/importer.h"

/* Reads what its Triggers inherit. */
void routes_prepare_broker(importer *im, resource *broker);

/* Appends to `block`. */
void routes_add_flow(importer *im, resource *flow, code *block);

/* Appends to its Broker's `triggers`. Brokers and flows come first. */
void routes_add_trigger(importer *im, const resource *trigger);
