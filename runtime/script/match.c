/* The filter constructors, for lua/weir/match.lua. A node is a light userdata that the script owns.
 * Each function returns one, or nil and the cause. */
#include "script/modules.h"

static void release_filter(void *node) {
    filter_release(node);
}

static int push_node(lua_State *L, filter *node, const error *err) {
    if (!node) return script_push_cause(L, err);
    script_possess(L, node, release_filter);
    lua_pushlightuserdata(L, node);
    return 1;
}

static filter *check_node(lua_State *L, int index) {
    luaL_checktype(L, index, LUA_TLIGHTUSERDATA);
    return lua_touserdata(L, index);
}

/* (attribute, pattern) */
static int glob(lua_State *L) {
    error err;
    slice attribute = vm_check_slice(L, 1);
    slice pattern = vm_check_slice(L, 2);
    if (slice_is(attribute, "request_path")) return push_node(L, filter_request_path(pattern, &err), &err);
    return push_node(L, filter_glob(attribute, pattern, &err), &err);
}

/* (dialect, attribute, value) */
static int compare(lua_State *L) {
    static const char *const dialects[] = {[FILTER_ATTRIBUTES] = "attributes",
                                           [FILTER_EXACT] = "exact",
                                           [FILTER_PREFIX] = "prefix",
                                           [FILTER_SUFFIX] = "suffix",
                                           NULL};
    error err;
    filter_dialect dialect = (filter_dialect)luaL_checkoption(L, 1, NULL, dialects);
    return push_node(L, filter_compare(dialect, vm_check_slice(L, 2), vm_check_slice(L, 3), &err), &err);
}

static int sql(lua_State *L) {
    error err;
    return push_node(L, filter_sql(vm_check_slice(L, 1), &err), &err);
}

static int negate(lua_State *L) {
    error err;
    return push_node(L, filter_not(check_node(L, 1), &err), &err);
}

static int combine(lua_State *L, filter *(*make)(filter *const *, size_t, error *)) {
    luaL_checktype(L, 1, LUA_TTABLE);
    size_t count = lua_objlen(L, 1);
    filter **parts = lua_newuserdata(L, count * sizeof(filter *));
    for (size_t i = 0; i < count; i++) {
        lua_rawgeti(L, 1, (int)i + 1);
        parts[i] = check_node(L, -1);
        lua_pop(L, 1);
    }
    error err;
    return push_node(L, make(parts, count, &err), &err);
}

static int all(lua_State *L) {
    return combine(L, filter_all);
}

static int any(lua_State *L) {
    return combine(L, filter_any);
}

static int describe(lua_State *L) {
    buffer *text = vm_scratch(L);
    filter_describe(check_node(L, 1), text);
    vm_push_buffer(L, text);
    return 1;
}

void match_open(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"glob", glob}, {"compare", compare}, {"sql", sql},           {"negate", negate},
        {"all", all},   {"any", any},         {"describe", describe}, {0}};
    luaL_setfuncs(L, functions, 0);
}
