#include "script/message.h"

#include "event/media.h"
#include "script/arguments.h"

/* Pops a name and a value into the table. A name that is repeated has a list of its values; returns
 * whether this one is. */
static bool add_value(lua_State *L, int table) {
    lua_pushvalue(L, -2);
    lua_rawget(L, table);
    bool is_repeated = !lua_isnil(L, -1);
    if (is_repeated) {
        if (!lua_istable(L, -1)) {
            lua_createtable(L, 2, 0);
            lua_insert(L, -2);
            lua_rawseti(L, -2, 1);
        }
        lua_insert(L, -2);
        lua_rawseti(L, -2, (int)lua_objlen(L, -2) + 1);
    } else {
        lua_pop(L, 1);
    }
    lua_rawset(L, table);
    return is_repeated;
}

static void join_lists(lua_State *L, int table) {
    for (lua_pushnil(L); lua_next(L, table); lua_settop(L, table + 1)) {
        if (!lua_istable(L, -1)) continue;
        buffer *text = vm_scratch(L);
        for (int i = 1, count = (int)lua_objlen(L, -1); i <= count; i++) {
            if (i > 1) buffer_add(text, SLICE(", "));
            lua_rawgeti(L, -1, i);
            buffer_add(text, vm_to_slice(L, -1));
            lua_pop(L, 1);
        }
        lua_pushvalue(L, -2);
        vm_push_buffer(L, text);
        lua_rawset(L, table);
    }
}

/* The values of a repeated header are joined, as HTTP allows. */
static void set_headers(lua_State *L, header_list headers) {
    lua_createtable(L, 0, (int)headers.count);
    int table = lua_gettop(L);
    bool has_repeats = false;
    for (size_t i = 0; i < headers.count; i++) {
        vm_push_slice(L, headers.items[i].name);
        vm_push_slice(L, headers.items[i].value);
        has_repeats |= add_value(L, table);
    }
    if (has_repeats) join_lists(L, table);
    lua_setfield(L, -2, "headers");
}

static void push_decoded(lua_State *L, slice part) {
    buffer *text = vm_scratch(L);
    url_query_decode(text, part);
    vm_push_buffer(L, text);
}

static void push_form(lua_State *L, slice text) {
    lua_newtable(L);
    int table = lua_gettop(L);
    for (slice name, value; url_query_next(&text, &name, &value);) {
        vm_check_budget(L);
        push_decoded(L, name);
        push_decoded(L, value);
        add_value(L, table);
    }
}

static slice check_body(lua_State *L, const char *usage) {
    int body = arguments_option(L, 1, "body");
    if (!body || lua_type(L, body) != LUA_TSTRING) {
        vm_raise(L, "this is a method, so call it with a colon: %s", usage);
    }
    return vm_to_slice(L, body);
}

static int request_json(lua_State *L) {
    error err;
    if (value_parse_json(L, check_body(L, "req:json()"), &err)) return 1;
    run_blame_sender(L, run_of(L), 400, err.message);
}

static int request_form(lua_State *L) {
    push_form(L, check_body(L, "req:form()"));
    return 1;
}

/* An error page is an ordinary answer, so it raises nothing. */
static int response_json(lua_State *L) {
    error err;
    if (value_parse_json(L, check_body(L, "res:json()"), &err)) return 1;
    return script_push_cause(L, &err);
}

static int make_metatable(lua_State *L, const luaL_Reg *methods) {
    lua_newtable(L);
    lua_newtable(L);
    luaL_setfuncs(L, methods, 0);
    lua_setfield(L, -2, "__index");
    return luaL_ref(L, LUA_REGISTRYINDEX);
}

void message_open(lua_State *L) {
    static const luaL_Reg request_methods[] = {{"json", request_json}, {"form", request_form}, {0}};
    static const luaL_Reg response_methods[] = {{"json", response_json}, {0}};
    script_of(L)->request_metatable = make_metatable(L, request_methods);
    script_of(L)->response_metatable = make_metatable(L, response_methods);
}

static void push_message(lua_State *L, int metatable, header_list headers, slice body) {
    lua_createtable(L, 0, 6);
    set_headers(L, headers);
    script_set_text(L, "body", body);
    lua_rawgeti(L, LUA_REGISTRYINDEX, metatable);
    lua_setmetatable(L, -2);
}

void message_push_request(lua_State *L, const script_request *request) {
    push_message(L, script_of(L)->request_metatable, request->headers, request->body);
    script_set_text(L, "method", request->method);
    script_set_text(L, "path", request->path);
    push_form(L, request->query);
    lua_setfield(L, -2, "query");
}

void message_push_response(lua_State *L, int status, header_list headers, slice body) {
    push_message(L, script_of(L)->response_metatable, headers, body);
    lua_pushboolean(L, status >= 200 && status <= 299);
    lua_setfield(L, -2, "ok");
    if (!status) return;
    lua_pushinteger(L, status);
    lua_setfield(L, -2, "status");
}

void message_read(lua_State *L, int body_index, int headers_index, buffer *body, buffer *headers) {
    size_t start = headers->len;
    if (!lua_isnil(L, headers_index)) arguments_add_headers(L, headers_index, "the headers", headers);
    if (lua_istable(L, body_index)) {
        value_encode(L, body_index, "body", body);
        if (!header_lines_have(slice_skip(buffer_slice(headers), start), SLICE("content-type"))) {
            header_write(headers, SLICE("content-type"), SLICE(MEDIA_JSON));
        }
    } else if (lua_type(L, body_index) == LUA_TSTRING) {
        buffer_add(body, vm_to_slice(L, body_index));
    } else if (!lua_isnil(L, body_index)) {
        vm_raise(L, "the body must be a string or a table, not %s", value_type_name(L, body_index));
    }
    if (body->failed || headers->failed) vm_raise_no_memory(L);
}
