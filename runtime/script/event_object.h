/* Events as scripts see them.
 *
 * The Lua object is a small handle. The event itself lives in its run's memory, and a handle works only
 * in the run that made it, so one that is kept raises an error and needs no finalizer.
 *
 * Once a script has `ev.data` as a table, that table is the data: it is the handle's environment,
 * `get` and `set` work on it, and it is written back ("settled") whenever bytes are needed. */
#pragma once

#include "script/run.h"

typedef enum {
    DATA_IN_EVENT,
    DATA_IN_TABLE,
    DATA_ALSO_IN_STRING, /* The environment is a list of that one string, so reading again is free. */
} data_place;

typedef struct {
    event event;
    slice request_path;
    uint64_t *children; /* How many it has had. Its copies count together. */
    uint64_t own_children;
    data_place data;
} live_event;

/* Raises unless the value is an event of this run. `usage` is "ev:get(path)". */
live_event *event_object_check(lua_State *L, run *r, int index, const char *usage);

/* The event, with its data written back. */
event *event_object_settled(lua_State *L, run *r, int index);

/* A copy of the event that the run is routing. */
void event_object_push_routed(lua_State *L, run *r);

/* The run borrows the record's bytes. */
live_event *event_object_push_record(lua_State *L, run *r, slice bytes);

/* What an output takes: an event, or a table of fields. The result is good until the next such call. */
event *event_object_for_output(lua_State *L, run *r, int index, const char *what);

/* ---- Fields (event_fields.c) ---- */

void event_fields_push(lua_State *L, const event_attribute *attribute);

/* Sets or removes an attribute, from the value at `index`. */
void event_fields_set(lua_State *L, event *ev, slice name, int index);

/* Fills in a new event from a table of fields. */
void event_fields_read(lua_State *L, event *ev, int index, const char *what);

/* Gives it the id, source and time that it lacks. */
void event_fields_add_defaults(lua_State *L, event *ev);

/* ---- Data (event_data.c). The handle is at `self`, or else at 1. ---- */

/* Uses `room` beyond its length, and leaves it as it was. */
void event_data_settle(lua_State *L, run *r, live_event *live, int self, buffer *room);

void event_data_push(lua_State *L, run *r, live_event *live);
void event_data_push_raw(lua_State *L, run *r, live_event *live);
void event_data_assign(lua_State *L, live_event *live, int index);

/* These two copy the value at `index`, for `data` and for `raw`. */
void event_data_set_value(lua_State *L, event *ev, int index);
void event_data_set_raw(lua_State *L, event *ev, int index);

/* ev:get and ev:set. */
int event_data_get(lua_State *L);
int event_data_set(lua_State *L);
