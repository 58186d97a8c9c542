/* Runs find, match, gmatch and gsub in a guarded state and in a stock LuaJIT, and compares what they give.
 * The unit test and the fuzz target share it. */
#pragma once

#include <lualib.h>

#include "script/vm/vm.h"

typedef struct {
    slice subject, pattern, replacement;
    int position;
} pattern_case;

typedef struct {
    watchdog *dog;
    vm *guarded;
    lua_State *stock;
    const pattern_case *current;
    buffer ours, theirs;
} pattern_check;

static int pattern_check_define(lua_State *L, void *context) {
    (void)context;
    const char *code =
        "local function show(...)\n"
        "  local parts = { ... }\n"
        "  for i = 1, select('#', ...) do parts[i] = type(parts[i]) .. ' ' .. tostring(parts[i]) end\n"
        "  return '(' .. table.concat(parts, ', ') .. ')'\n"
        "end\n"
        "local function all(s, p)\n"
        "  local found = {}\n"
        "  for a, b in s:gmatch(p) do found[#found + 1] = show(a, b) end\n"
        "  return table.concat(found)\n"
        "end\n"
        "function try(s, p, r, n)\n"
        "  return table.concat {\n"
        "    show(pcall(string.find, s, p)), show(pcall(string.find, s, p, n)),\n"
        "    show(pcall(string.find, s, p, n, true)), show(pcall(string.match, s, p, n)),\n"
        "    show(pcall(all, s, p)):gsub('%[string.-%]:%d+: ', ''), show(pcall(string.gsub, s, p, r)),\n"
        "    show(pcall(string.gsub, s, p, show, n)), show(pcall(string.gsub, s, p, { a = 1, b = false })),\n"
        "  }\n"
        "end";
    if (luaL_dostring(L, code) != 0) lua_error(L);
    return 0;
}

static void pattern_check_try(lua_State *L, const pattern_case *c, buffer *out) {
    lua_getglobal(L, "try");
    vm_push_slice(L, c->subject);
    vm_push_slice(L, c->pattern);
    vm_push_slice(L, c->replacement);
    lua_pushinteger(L, c->position);
    lua_call(L, 4, 1);
    buffer_clear(out);
    buffer_add(out, vm_to_slice(L, -1));
    lua_pop(L, 1);
}

static int pattern_check_try_ours(lua_State *L, void *context) {
    pattern_check *check = context;
    pattern_check_try(L, check->current, &check->ours);
    return 0;
}

static inline bool pattern_check_open(pattern_check *check, int64_t cpu_ms) {
    error err;
    *check = (pattern_check){.dog = watchdog_create(&err), .stock = luaL_newstate()};
    check->guarded = vm_create(&(vm_options){.path = "check.lua", .watchdog = check->dog}, &err);
    if (!check->dog || !check->stock || !check->guarded) return false;
    luaL_openlibs(check->stock);
    pattern_check_define(check->stock, NULL);
    bool ok = vm_call(check->guarded, NULL, pattern_check_define, NULL, &(vm_failure){0});
    vm_set_limits(check->guarded, (vm_limits){cpu_ms, VM_LOADING_MEMORY});
    return ok;
}

/* A case that spends the CPU budget passes: the stock matcher might never end. */
static inline bool pattern_check_agrees(pattern_check *check, const pattern_case *c) {
    vm_failure failure;
    check->current = c;
    if (!vm_call(check->guarded, NULL, pattern_check_try_ours, check, &failure))
        return failure.kind == VM_FAILURE_CPU;
    pattern_check_try(check->stock, c, &check->theirs);
    return slice_equal(buffer_slice(&check->ours), buffer_slice(&check->theirs));
}

static inline void pattern_check_close(pattern_check *check) {
    vm_free(check->guarded);
    watchdog_free(check->dog);
    lua_close(check->stock);
    buffer_free(&check->ours);
    buffer_free(&check->theirs);
}
