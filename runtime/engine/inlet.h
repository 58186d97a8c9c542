/* Feeds a backlog back into the script: the pipeline's own (emits and routed replies), or a join's closed
 * groups. Each item's outputs and its release are one commit. For its worker's thread. */
#pragma once

#include "engine/parts.h"

typedef struct inlet inlet;

inlet *inlet_create(worker *w, station *s, error *err);

/* As sink_stop and sink_abort. */
void inlet_stop(inlet *in, task *done);
void inlet_abort(inlet *in);
