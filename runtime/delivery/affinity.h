/* Which of a sink's URLs an event belongs to, by rendezvous hashing: adding or removing a URL moves only
 * that URL's share of the keys, and every process agrees. Pure. */
#pragma once

#include "event/record.h"
#include "plan/plan.h"

/* Any URL will do. */
#define AFFINITY_NONE SIZE_MAX

/* The index of the URL for a key. */
size_t affinity_choose(const http_url *urls, size_t count, slice key);

/* The same for an event, or AFFINITY_NONE if the sink has no affinity or the event lacks an attribute of
 * it. `scratch` is reset, and `key` overwritten. */
size_t affinity_of(const plan_sink *settings, const record *r, arena *scratch, buffer *key);
