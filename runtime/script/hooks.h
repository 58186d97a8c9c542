/* A sink's encode, decode and on_failure, behind plan/hooks.h. */
#pragma once

#include "script/state.h"

/* The hooks for those of its functions that the sink has. */
sink_hooks hooks_for(const sink_handlers *handlers);
