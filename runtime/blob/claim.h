/* What a claim check does to an event. No I/O: the caller makes the transfers. */
#pragma once

#include "blob/blob.h"
#include "event/event.h"

/* Records that the event's data is stored at `reference`: sets `dataref` and `datasha256`, keeps
 * `datacontenttype`, and removes the data unless `keep_data`. */
bool claim_offloaded(event *ev, slice reference, bool keep_data, error *err);

/* Gives the event a copy of the bytes that its `dataref` led to. Fails, with the event unchanged, if
 * they do not match its `datasha256`, or data that it already has. */
bool claim_loaded(event *ev, slice bytes, error *err);
