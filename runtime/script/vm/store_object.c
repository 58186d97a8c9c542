/* What weir.store returns. */
#include <math.h>

#include "base/units.h"
#include "script/vm/helpers.h"
#include "script/vm/state.h"
#include "script/vm/value.h"

#define STORE_TYPE "weir.store"

static store *check_store(lua_State *L) {
    store **s = luaL_testudata(L, 1, STORE_TYPE);
    if (!s) vm_raise(L, "call a store's methods with a colon, as in cache:get(key)");
    return *s;
}

static slice check_key(lua_State *L) {
    slice key;
    if (!value_to_text(L, 2, &key))
        vm_raise(L, "a store's key is a string or a number, not %s", value_type_name(L, 2));
    return key;
}

static int64_t check_ttl(lua_State *L, int index) {
    if (lua_isnoneornil(L, index)) return STORE_DEFAULT_TTL;
    int64_t ms = 0;
    error err;
    if (lua_type(L, index) == LUA_TNUMBER) {
        double seconds = lua_tonumber(L, index);
        if (seconds > 0) ms = (int64_t)ceil(MIN(seconds, 1e12) * 1000);
    } else if (lua_type(L, index) == LUA_TSTRING && !units_parse_duration(vm_to_slice(L, index), &ms, &err)) {
        vm_raise(L, "ttl: %s", err.message);
    }
    if (ms <= 0) vm_raise(L, "ttl must be a duration above zero, such as 30 or \"10m\"");
    return ms;
}

static slice check_value(lua_State *L) {
    buffer *json = vm_scratch(L);
    value_encode(L, 3, "value", json);
    return buffer_slice(json);
}

static int method_get(lua_State *L) {
    store *s = check_store(L);
    slice key = check_key(L);
    buffer *json = vm_scratch(L);
    if (!store_get(s, key, json)) {
        lua_settop(L, 3); /* The default, or nil. */
        return 1;
    }
    vm_check_buffer(L, json);
    value_push_json(L, buffer_slice(json));
    return 1;
}

static int method_delete(lua_State *L) {
    store *s = check_store(L);
    lua_pushboolean(L, store_delete(s, check_key(L)));
    return 1;
}

/* Returns nothing, so that a handler can end with `return cache:set(...)`. */
static int method_set(lua_State *L) {
    store *s = check_store(L);
    slice key = check_key(L);
    int64_t ttl_ms = check_ttl(L, 4);
    error err;
    if (lua_isnoneornil(L, 3))
        store_delete(s, key);
    else if (!store_set(s, key, check_value(L), ttl_ms, &err))
        vm_raise(L, "%s", err.message);
    return 0;
}

static int method_add(lua_State *L) {
    store *s = check_store(L);
    slice key = check_key(L);
    int64_t ttl_ms = check_ttl(L, 4);
    if (lua_isnoneornil(L, 3)) vm_raise(L, "add needs a value, as in seen:add(key, true)");
    bool added;
    error err;
    if (!store_add(s, key, check_value(L), ttl_ms, &added, &err)) vm_raise(L, "%s", err.message);
    lua_pushboolean(L, added);
    return 1;
}

static int method_incr(lua_State *L) {
    store *s = check_store(L);
    slice key = check_key(L);
    double amount = luaL_optnumber(L, 3, 1), sum;
    error err;
    if (!store_increment(s, key, amount, check_ttl(L, 4), &sum, &err)) vm_raise(L, "incr: %s", err.message);
    lua_pushnumber(L, sum);
    return 1;
}

static void push_metatable(lua_State *L) {
    static const luaL_Reg methods[] = {{"get", method_get},   {"set", method_set},       {"add", method_add},
                                       {"incr", method_incr}, {"delete", method_delete}, {0}};
    if (!luaL_newmetatable(L, STORE_TYPE)) return;
    lua_pushliteral(L, "store");
    lua_setfield(L, -2, "__metatable");
    lua_newtable(L);
    luaL_setfuncs(L, methods, 0);
    lua_setfield(L, -2, "__index");
}

void vm_push_store(lua_State *L, slice name, store_settings settings) {
    vm *v = vm_of(L);
    if (!v->options.stores) vm_raise(L, "weir.store is not available here");
    if (!array_reserve(&v->stores, &v->store_capacity, v->store_count + 1, sizeof *v->stores))
        vm_raise_no_memory(L);
    store *s = store_open(v->options.stores, name, settings);
    if (!s) vm_raise_no_memory(L);
    v->stores[v->store_count++] = (opened_store){s, settings};
    *(store **)lua_newuserdata(L, sizeof(store *)) = s;
    push_metatable(L);
    lua_setmetatable(L, -2);
}

void vm_apply_store_settings(vm *v) {
    for (size_t i = 0; i < v->store_count; i++)
        store_configure(v->stores[i].store, v->stores[i].settings);
}
