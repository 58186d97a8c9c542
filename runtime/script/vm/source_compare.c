/* Comparing Lua values with the text that they may have come from. */
#include "script/vm/source.h"
#include "script/vm/value.h"
#include "json/number.h"
#include "json/string.h"

enum { NEARBY_ELEMENTS = 32, SMALL_OBJECT = 16 };

bool source_agrees(lua_State *L, int type, const source *s, uint32_t token) {
    char first = source_first_byte(s, token);
    switch (type) {
    case LUA_TSTRING:
        if (first != '"') return false;
        if (s->tokens[token].has_escapes)
            return json_string_equals(source_spelling(s, token), vm_to_slice(L, -1));
        return slice_equal(json_string_inside(source_spelling(s, token)), vm_to_slice(L, -1));
    case LUA_TNUMBER:
        if (first != '-' && !ascii_is_digit(first)) return false;
        return json_number_value(source_spelling(s, token)) == lua_tonumber(L, -1) &&
               !json_number_is_big_integer(source_spelling(s, token));
    case LUA_TBOOLEAN:
        return first == (lua_toboolean(L, -1) ? 't' : 'f');
    case LUA_TUSERDATA: {
        slice digits;
        if (first == 'n') return value_is_null(L, -1);
        return !source_container_at(s, token) && value_to_big_integer(L, -1, &digits) &&
               slice_equal(digits, source_spelling(s, token));
    }
    default:
        return false;
    }
}

uint32_t source_find_nearby(lua_State *L, int type, const source *s, const source_container *array,
                            uint32_t token) {
    if (source_first_byte(s, array->token) != '[' || array->holds_containers) return NO_TOKEN;
    if (token == NO_TOKEN) token = array->next_token;
    uint32_t first = token - MIN(token - array->token - 1, NEARBY_ELEMENTS);
    uint32_t end = MIN(token + NEARBY_ELEMENTS, array->next_token);
    for (uint32_t candidate = first; candidate < end; candidate++) {
        if (source_agrees(L, type, s, candidate)) return candidate;
    }
    return NO_TOKEN;
}

/* In an object that holds no containers. */
static uint32_t find_key(const source *s, const source_container *object, slice name) {
    for (uint32_t key = object->token + 1; key < object->next_token; key += 2) {
        slice spelled = json_string_inside(source_spelling(s, key));
        if (spelled.len != name.len || spelled.ptr[0] != name.ptr[0] || s->tokens[key].has_escapes) continue;
        if (slice_equal(spelled, name)) return key;
    }
    return NO_TOKEN;
}

bool source_is_flat_and_untouched(lua_State *L, int index, const source *s, const source_container *object) {
    uint32_t count = object->count;
    if (count > SMALL_OBJECT || object->holds_containers) return false;
    for (lua_pushnil(L); lua_next(L, index); count--) {
        uint32_t key = lua_type(L, -2) == LUA_TSTRING ? find_key(s, object, vm_to_slice(L, -2)) : NO_TOKEN;
        if (key == NO_TOKEN || !source_agrees(L, lua_type(L, -1), s, key + 1)) {
            lua_pop(L, 2);
            return false;
        }
        lua_pop(L, 1);
    }
    return count == 0;
}
