/* Events and headers, to and from a spec's Lua state. */
#include "event/data.h"
#include "event/decode.h"
#include "event/encode.h"
#include "event/record.h"
#include "script/event_object.h"
#include "trial/binding.h"

void binding_set_text(lua_State *L, const char *name, slice text) {
    vm_push_slice(L, text);
    lua_setfield(L, -2, name);
}

void binding_set_number(lua_State *L, const char *name, double number) {
    lua_pushnumber(L, number);
    lua_setfield(L, -2, name);
}

void binding_append(lua_State *L) {
    lua_rawseti(L, -2, (int)lua_objlen(L, -2) + 1);
}

header_list binding_to_headers(lua_State *L, int index, arena *scratch) {
    size_t count = lua_objlen(L, index) / 2;
    header *headers = arena_array(scratch, count + 1, sizeof *headers);
    if (!headers) vm_raise(L, "out of memory");
    for (size_t i = 0; i < count; i++) {
        lua_rawgeti(L, index, (int)(2 * i + 1));
        lua_rawgeti(L, index, (int)(2 * i + 2));
        headers[i] = (header){vm_to_slice(L, -2), slice_trim(vm_to_slice(L, -1))};
        lua_pop(L, 2);
        if (!header_name_valid(headers[i].name) || !header_value_valid(headers[i].value))
            vm_raise(L, "HTTP cannot carry the header \"%.*s\" with that value", SLICE_ARG(headers[i].name));
    }
    return (header_list){headers, count};
}

static void push_event(lua_State *L, event *ev) {
    lua_newtable(L);
    lua_newtable(L);
    const event_attribute *attribute;
    for (size_t position = 0; (attribute = event_next(ev, &position));) {
        vm_push_slice(L, attribute->name);
        event_fields_push(L, attribute);
        lua_rawset(L, -3);
    }
    lua_setfield(L, -2, "attributes");

    buffer *json = vm_scratch(L);
    event_encode_structured(ev, json);
    vm_push_buffer(L, json);
    lua_setfield(L, -2, "json");

    if (!event_has_data(ev)) return;
    slice bytes;
    error err;
    if (!event_data(ev, &bytes, &err)) vm_raise(L, "%s", err.message);
    binding_set_text(L, "raw", bytes);
    lua_pushboolean(L, event_data_is_json(ev));
    lua_setfield(L, -2, "is_json");
}

void binding_push_record(lua_State *L, slice stored, slice notes, arena *scratch) {
    event ev;
    error err;
    if (!record_read_event(stored, scratch, &ev, &err) || (notes.len && !letter_annotate(&ev, notes, &err)))
        vm_raise(L, "%s", err.message);
    push_event(L, &ev);
}

/* events_of(headers, body) returns the valid events of an HTTP message. */
static int events_of(lua_State *L) {
    subject *s = subject_check(L);
    header_list headers = binding_to_headers(L, 2, &s->scratch);
    decode_options options = {.max_batch = SIZE_MAX, .max_depth = EVENT_MAX_DEPTH};
    event_message message;
    error err;
    bool has_events =
        event_message_claimed(headers) &&
        event_decode_message(headers, vm_check_slice(L, 3), &options, &s->scratch, &message, &err);
    lua_newtable(L);
    for (size_t i = 0; has_events && i < message.count; i++) {
        if (message.members[i].error) continue;
        push_event(L, &message.members[i].event);
        binding_append(L);
    }
    return 1;
}

/* to_binary(json) returns the header lines and the body, as this pipeline reads them. */
static int to_binary(lua_State *L) {
    subject *s = subject_check(L);
    event ev;
    error err;
    if (!event_decode_structured(vm_check_slice(L, 2), EVENT_MAX_DEPTH, &s->scratch, &ev, &err))
        vm_raise(L, "%s", err.message);
    header_values style = engine_plan(s->trial->engine)->header_values;
    buffer *lines = vm_scratch(L);
    slice body = {0};
    event_encode_binary(&ev, style, lines, &body);
    vm_push_buffer(L, lines);
    vm_push_slice(L, body);
    return 2;
}

const luaL_Reg binding_value_methods[] = {{"events_of", events_of}, {"to_binary", to_binary}, {0}};
