/* What the decoders of both modes share. Private to this folder. */
#pragma once

#include "event/table.h"

/* Lowers a name that a sender gave, copying it if need be. */
bool receive_name(slice *name, arena *a, error *err);

/* Checks `specversion`, and converts the attributes of 0.3. `base64` tells whether that version's
 * `datacontentencoding` said so. An event without a `specversion` is left alone. */
bool receive_version(event *ev, bool *base64, error *err);
