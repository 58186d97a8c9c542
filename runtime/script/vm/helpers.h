/* The parts of the `weir` module that know nothing of events. For use inside a call. */
#pragma once

#include "script/vm/vm.h"

/* Sets env, secret, read_file, url, json, base64, sha256, hmac, equal, uuid, time, log, count, text,
 * null and array on the table at `index`, and the global `print`. Only while loading.
 *
 * For embedded Lua, `require "weir.vm"` also has `type(value)`, which is value_type_name. */
void helpers_open(lua_State *L, int index);

/* Pushes the object of the named store: get, set, add, incr and delete. A store that is new starts with
 * `settings`. One that exists keeps its own until vm_apply_store_settings. */
void vm_push_store(lua_State *L, slice name, store_settings settings);

/* Gives each store the settings that this state asked for. Call it when its pipeline goes live. */
void vm_apply_store_settings(vm *v);
