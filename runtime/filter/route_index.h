/* Finds the routes that want an event, without looking at those whose filters rule out its type.
 *
 * Routes are known by their position. An index never changes and a search keeps no state, so any thread
 * may use one, and a handler may edit the event, its type too, between one step and the next:
 *
 *     for (size_t i = 0; (i = route_index_match(index, ev, path, i)) != ROUTE_NONE; i++)
 *         run(routes[i], ev);
 */
#pragma once

#include "filter/filter.h"

typedef struct route_index route_index;

#define ROUTE_NONE SIZE_MAX

/* `filters` are those of the routes, in order; `count` may be 0. The index holds its own references.
 * A NULL filter matches every event. */
route_index *route_index_create(filter *const *filters, size_t count, error *err);

/* Takes NULL. */
void route_index_free(route_index *index);

/* The first route at or after `from` whose filter matches, or ROUTE_NONE. Allocates nothing. */
size_t route_index_match(const route_index *index, const event *ev, slice request_path, size_t from);

/* The first route at or after `from` that an event of this type could match, or ROUTE_NONE. */
size_t route_index_next(const route_index *index, slice type, size_t from);
