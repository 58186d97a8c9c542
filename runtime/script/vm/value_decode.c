/* From JSON text to Lua values. The text is surveyed first, so each table is made at its final size. */
#include "script/vm/source.h"
#include "script/vm/state.h"
#include "script/vm/value.h"
#include "json/number.h"
#include "json/scan.h"
#include "json/string.h"

typedef struct {
    vm *vm;
    lua_State *L;
    source *source;
    int metatable;
} decoder;

static void push_scalar(lua_State *L, slice text) {
    switch (text.ptr[0]) {
    case '"':
        source_push_string(L, text, json_string_has_escapes(text));
        break;
    case 't':
    case 'f':
        lua_pushboolean(L, text.ptr[0] == 't');
        break;
    case 'n':
        value_push_null(L);
        break;
    default:
        if (json_number_is_big_integer(text))
            value_push_big_integer(L, text);
        else
            lua_pushnumber(L, json_number_value(text));
    }
}

static void push_container(const decoder *d, source_container *container);

/* Returns the token after the value. */
static inline uint32_t push_value(const decoder *d, uint32_t token) {
    vm_check_alarm(d->vm, d->L);
    source_container *container = source_container_at(d->source, token);
    if (container) {
        push_container(d, container);
        return container->next_token;
    }
    if (source_first_byte(d->source, token) == '"')
        source_push_token(d->L, d->source, token);
    else
        push_scalar(d->L, source_spelling(d->source, token));
    return token + 1;
}

static void push_array(const decoder *d, const source_container *array) {
    lua_createtable(d->L, (int)array->count, 0);
    uint32_t token = array->token + 1;
    for (int position = 1; token < array->next_token; position++) {
        token = push_value(d, token);
        lua_rawseti(d->L, -2, position);
    }
}

/* One of 64 bits, the same for equal keys, so that most keys are known to be new without a look-up. */
static uint64_t key_bit(const source *s, uint32_t key) {
    if (s->tokens[key].has_escapes) return UINT64_MAX;
    slice quoted = source_spelling(s, key);
    const unsigned char *bytes = (const unsigned char *)quoted.ptr;
    return UINT64_C(1) << (quoted.len + (size_t)bytes[1] * 5 + (size_t)bytes[quoted.len - 2] * 11) % 64;
}

/* For a table with a key above it on the stack. */
static bool has_key(lua_State *L) {
    lua_pushvalue(L, -1);
    lua_rawget(L, -3);
    bool found = !lua_isnil(L, -1);
    lua_pop(L, 1);
    return found;
}

/* The value's tables are garbage, and others of this source may come to have their addresses. */
static void shadow_member(source *s, uint32_t key) {
    s->tokens[key].is_shadowed = true;
    for (uint32_t token = key + 1, end = source_next_token(s, token); token < end; token++) {
        source_container *container = source_container_at(s, token);
        if (container) container->table = NULL;
    }
}

static void shadow_repeated_keys(const decoder *d, const source_container *object) {
    lua_State *L = d->L;
    lua_newtable(L);
    for (uint32_t key = object->token + 1; key < object->next_token;
         key = source_next_token(d->source, key + 1)) {
        source_push_token(L, d->source, key);
        lua_pushvalue(L, -1);
        lua_rawget(L, -3);
        if (!lua_isnil(L, -1)) shadow_member(d->source, (uint32_t)lua_tointeger(L, -1));
        lua_pop(L, 1);
        lua_pushinteger(L, key);
        lua_rawset(L, -3);
    }
    lua_pop(L, 1);
}

static void push_object(const decoder *d, source_container *object) {
    lua_State *L = d->L;
    lua_createtable(L, 0, (int)object->count);
    uint64_t seen = 0;
    for (uint32_t token = object->token + 1; token < object->next_token;) {
        source_push_token(L, d->source, token);
        uint64_t bit = key_bit(d->source, token);
        if (UNLIKELY(seen & bit) && has_key(L)) object->repeats_keys = true;
        seen |= bit;
        token = push_value(d, token + 1);
        lua_rawset(L, -3);
    }
    if (UNLIKELY(object->repeats_keys)) shadow_repeated_keys(d, object);
}

/* The survey has bounded the depth of this recursion, and the Lua stack grows as it is pushed on. */
static void push_container(const decoder *d, source_container *container) {
    if (source_first_byte(d->source, container->token) == '[')
        push_array(d, container);
    else
        push_object(d, container);
    container->table = lua_topointer(d->L, -1);
    lua_pushvalue(d->L, d->metatable);
    lua_setmetatable(d->L, -2);
}

void value_push_json(lua_State *L, slice json) {
    json = json_trim(json);
    if (json.ptr[0] != '{' && json.ptr[0] != '[') {
        push_scalar(L, json);
        return;
    }
    decoder d = {vm_of(L), L, source_push(L, json)};
    d.metatable = lua_gettop(L);
    lua_createtable(L, 1, 0);
    d.source->metatable = lua_topointer(L, -1);
    lua_insert(L, -2);
    lua_rawseti(L, -2, 1);
    push_container(&d, d.source->containers);
    lua_replace(L, d.metatable);
}

bool value_parse_json(lua_State *L, slice text, error *err) {
    if (!json_validate(text, VALUE_MAX_DEPTH, err)) return false;
    value_push_json(L, text);
    return true;
}
