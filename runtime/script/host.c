/* What the host program offers to scripts. lua/weir/host.lua makes weir.host of it. */
#include "script/modules.h"
#include "script/run.h"

static int has_function(lua_State *L) {
    const script_host *host = &script_of(L)->options.host;
    lua_pushboolean(L, host->has_function && host->has_function(host->context, vm_check_slice(L, 1)));
    return 1;
}

static int has_sink(lua_State *L) {
    const script_host *host = &script_of(L)->options.host;
    lua_pushboolean(L, host->has_sink && host->has_sink(host->context, vm_check_slice(L, 1)));
    return 1;
}

/* (name, value). Nil and null stand for each other. */
static int call_function(lua_State *L) {
    script *s = script_of(L);
    const script_host *host = &s->options.host;
    slice name = vm_check_slice(L, 1);
    if (!vm_sealed(s->vm)) vm_raise(L, "weir.host.%s cannot be called while the pipeline loads", name.ptr);
    lua_settop(L, 2);
    buffer *argument = vm_scratch(L);
    if (lua_isnil(L, 2)) {
        buffer_add_text(argument, "null");
    } else {
        value_encode_compact(L, 2, "the argument", argument);
    }
    buffer_text(argument);
    if (argument->failed) vm_raise_no_memory(L);

    error err;
    buffer *result = &s->text;
    buffer_clear(result);
    if (!host->call_function(host->context, name, buffer_slice(argument), result, &err)) {
        vm_raise(L, "weir.host.%s: %s", name.ptr, err.message);
    }
    if (result->failed) vm_raise_no_memory(L);
    if (result->len && !value_parse_json(L, buffer_slice(result), &err)) {
        vm_raise(L, "weir.host.%s: its result: %s", name.ptr, err.message);
    }
    if (!result->len || value_is_null(L, -1)) lua_pushnil(L);
    return 1;
}

void host_open(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"host_has_function", has_function}, {"host_has_sink", has_sink}, {"host_call", call_function}, {0}};
    luaL_setfuncs(L, functions, 0);
}
