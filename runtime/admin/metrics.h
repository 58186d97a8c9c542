/* Prometheus text. It waits for the queue, so it is for any thread but a worker's.
 *
 * Labels hold fixed words and the names of destinations, never anything from an event; those of weir.count
 * have bounds of their own. */
#pragma once

#include "admin/perform.h"

/* The subject has an engine. If the queue cannot be counted, the destinations are left out. */
void metrics_render(const admin_subject *subject, buffer *out);
