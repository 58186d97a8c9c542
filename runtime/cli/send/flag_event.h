/* The event that --type, --attr and --data describe. */
#pragma once

#include "cli/command.h"
#include "event/event.h"

/* Appends it as structured JSON. A flag's bad value is ERROR_INVALID. */
bool flag_event_write(const cli_args *args, buffer *json, error *err);
