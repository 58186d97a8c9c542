/* Paths into Lua tables, by the rules that json/path.h and json/splice.h have for text. They are what
 * ev:get and ev:set follow once a script holds `ev.data`. Indexes are absolute. */
#pragma once

#include "script/vm/vm.h"
#include "json/path.h"

/* Pushes the value at the path under `root`, or nil. */
void table_path_push(lua_State *L, int root, json_path path);

/* The path has at least one step. A nil value removes. Raises, with nothing changed, if the path cannot
 * be followed. */
void table_path_set(lua_State *L, int root, json_path path, int value);
