/* sink:send, weir.emit and weir.reply. */
#pragma once

#include "script/run.h"

/* Call it after staging an output, with NULL or the outbox's error. Raises on that, and on a spent budget. */
void output_check(lua_State *L, run *r, const char *what, const error *err);
