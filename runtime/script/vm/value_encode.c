/* From Lua values to JSON text. A decoded table is written by walking its source: what still agrees is
 * copied, in runs as long as possible, and only the rest is spelled anew. */
#include <math.h>
#include <stdlib.h>

#include "base/utf8.h"
#include "script/vm/source.h"
#include "script/vm/state.h"
#include "script/vm/value.h"
#include "json/number.h"
#include "json/path.h"
#include "json/scan.h"
#include "json/string.h"

enum { FEW_KEYS = 16, LARGE_OUTPUT = 64 << 10, LONGEST_SHOWN_PATH = 300 };

/* A table that is being written. */
typedef struct level {
    const struct level *outer;
    const void *table;
    int index, depth;
    source *source; /* These two are NULL unless the table was decoded, and is still of that kind. */
    const source_container *container;
    json_step step; /* To the member or element that is being written. */
    bool has_members;
} level;

typedef struct {
    vm *vm;
    lua_State *L;
    const char *name;
    buffer *out;
    bool compact;
    slice run;    /* Source text that has yet to be copied. */
    size_t edits; /* Grows at every difference from a source. */
} encoder;

static void add_path(buffer *out, const level *at) {
    if (!at) return;
    add_path(out, at->outer);
    if (out->len && !at->step.position) buffer_add_char(out, '.');
    json_path_write(out, (json_path){&at->step, 1});
}

/* `at` is the table that holds the value, or NULL. */
_Noreturn static void refuse(const encoder *e, const level *at, const char *what) {
    buffer *path = vm_spare(e->vm, SPARE_UNESCAPED);
    buffer_add_text(path, e->name);
    add_path(path, at);
    slice shown = utf8_cut(buffer_slice(path), LONGEST_SHOWN_PATH);
    vm_raise(e->L, "%.*s%s %s and cannot be written as JSON", SLICE_ARG(shown),
             shown.len < path->len ? "..." : "", what);
}

/* Returns the output, ready for new text. */
static buffer *flush(encoder *e) {
    if (e->run.len) buffer_add(e->out, e->run);
    e->run = (slice){0};
    if (UNLIKELY(e->out->len > LARGE_OUTPUT)) vm_check_buffer(e->L, e->out);
    return e->out;
}

static inline void copy(encoder *e, const source *s, uint32_t from, uint32_t to) {
    if (UNLIKELY(!e->run.ptr || e->run.ptr + e->run.len != s->text + from)) {
        flush(e);
        e->run.ptr = s->text + from;
    }
    e->run.len += to - from;
}

/* Copies punctuation with the white space around it. */
static inline void copy_mark(encoder *e, const source *s, uint32_t from, uint32_t to, char mark) {
    if (e->compact && to - from != 1)
        buffer_add_char(flush(e), mark);
    else
        copy(e, s, from, to);
}

static void write_userdata(encoder *e, const level *at) {
    lua_State *L = e->L;
    int index = lua_gettop(L);
    slice text;
    if (value_is_null(L, index)) {
        buffer_add(flush(e), SLICE("null"));
    } else if (value_to_big_integer(L, index, &text)) {
        buffer_add(flush(e), text);
    } else if (value_to_secret(L, index, &text)) {
        refuse(e, at, "is a secret");
    } else if (luaL_getmetafield(L, index, "__json") && lua_islightuserdata(L, -1)) {
        vm_check_depth(L);
        ((const value_writer *)lua_touserdata(L, -1))->write(L, index, flush(e));
        lua_settop(L, index);
    } else {
        refuse(e, at, "is a userdata");
    }
}

static void write_scalar(encoder *e, const level *at, int type) {
    lua_State *L = e->L;
    switch (type) {
    case LUA_TSTRING:
        if (!json_write_string(flush(e), vm_to_slice(L, -1))) refuse(e, at, "is not valid UTF-8");
        break;
    case LUA_TNUMBER:
        if (!json_write_number(flush(e), lua_tonumber(L, -1)))
            refuse(e, at, isnan(lua_tonumber(L, -1)) ? "is NaN" : "is infinite");
        break;
    case LUA_TBOOLEAN:
        buffer_add(flush(e), lua_toboolean(L, -1) ? SLICE("true") : SLICE("false"));
        break;
    case LUA_TNIL:
        if (at) refuse(e, at, "is nil, which leaves a hole in the array (weir.null would fill it),");
        buffer_add(flush(e), SLICE("null"));
        break;
    case LUA_TUSERDATA:
        write_userdata(e, at);
        break;
    default:
        refuse(e, at, lua_pushfstring(L, "is a %s", lua_typename(L, type)));
    }
}

static void write_table(encoder *e, const level *outer, uint32_t token);

/* Writes the value on top of the stack, and pops it. `token` is what its table's source has there. */
static inline void write_value(encoder *e, const level *at, int type, uint32_t token) {
    vm_check_alarm(e->vm, e->L);
    if (type == LUA_TTABLE) {
        write_table(e, at, token);
    } else {
        if (UNLIKELY(token == NO_TOKEN || !source_agrees(e->L, type, at->source, token))) {
            e->edits++;
            token = at && at->container ? source_find_nearby(e->L, type, at->source, at->container, token)
                                        : NO_TOKEN;
        }
        if (LIKELY(token != NO_TOKEN))
            copy(e, at->source, at->source->tokens[token].start, at->source->tokens[token].end);
        else
            write_scalar(e, at, type);
    }
    lua_pop(e->L, 1);
}

static void open_table(encoder *e, const level *t, char bracket) {
    if (!t->container) {
        buffer_add_char(flush(e), bracket);
        return;
    }
    const source_token *tokens = &t->source->tokens[t->container->token];
    copy_mark(e, t->source, tokens[0].start, t->container->count ? tokens[1].start : tokens[0].start + 1U,
              bracket);
}

/* `last_end` is where the source's last value ends, or 0. */
static void close_table(encoder *e, const level *t, uint32_t last_end, char bracket) {
    if (!t->container) {
        buffer_add_char(flush(e), bracket);
        return;
    }
    if (!last_end) last_end = t->source->tokens[t->container->token].start + 1U;
    copy_mark(e, t->source, last_end, t->container->end, bracket);
}

static size_t count_keys(lua_State *L, int index) {
    size_t count = 0;
    for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1))
        count++;
    return count;
}

/* Finds the key that is to blame for a table being neither an array nor an object. */
_Noreturn static void refuse_keys(const encoder *e, const level *t) {
    lua_State *L = e->L;
    bool has_names = false, has_positions = false;
    for (lua_pushnil(L); lua_next(L, t->index); lua_pop(L, 1)) {
        int type = lua_type(L, -2);
        if (type != LUA_TSTRING && type != LUA_TNUMBER)
            refuse(e, t->outer, lua_pushfstring(L, "has a %s as a key", value_type_name(L, -2)));
        *(type == LUA_TSTRING ? &has_names : &has_positions) = true;
    }
    if (!has_positions) refuse(e, t->outer, "is an array with named keys");
    refuse(e, t->outer,
           has_names ? "has mixed keys, both names and numbers,"
                     : "is a sparse array, with keys other than 1, 2, 3...,");
}

static void write_array(encoder *e, level *t, size_t length) {
    if (count_keys(e->L, t->index) != length) refuse_keys(e, t);
    const source *s = t->source;
    uint32_t token = t->container ? t->container->token + 1 : 0, last_end = 0;
    size_t source_length = t->container ? t->container->count : 0;
    if (length != source_length) e->edits++;
    open_table(e, t, '[');
    for (size_t i = 0; i < MAX(length, source_length); i++) {
        if (i < length) {
            if (i && i < source_length) copy_mark(e, s, last_end, s->tokens[token].start, ',');
            if (i && i >= source_length) buffer_add_char(flush(e), ',');
            t->step.position = i + 1;
            lua_rawgeti(e->L, t->index, (int)i + 1);
            write_value(e, t, lua_type(e->L, -1), i < source_length ? token : NO_TOKEN);
        }
        if (i < source_length) {
            last_end = source_end(s, token);
            token = source_next_token(s, token);
        }
    }
    close_table(e, t, last_end, ']');
}

/* Writes the members that the table still has, in their source's order. Returns how many. */
static size_t write_old_members(encoder *e, level *t, uint32_t *last_end) {
    lua_State *L = e->L;
    const source *s = t->source;
    size_t written = 0;
    for (uint32_t key = t->container->token + 1; key < t->container->next_token;) {
        source_token name = s->tokens[key];
        uint32_t value = key + 1, comma = *last_end;
        *last_end = source_end(s, value);
        key = source_next_token(s, value);
        if (UNLIKELY(name.is_shadowed)) continue;
        source_push_token(L, s, value - 1);
        lua_rawget(L, t->index);
        int type = lua_type(L, -1);
        if (UNLIKELY(type == LUA_TNIL)) {
            e->edits++;
            lua_pop(L, 1);
            continue;
        }
        if (written++) copy_mark(e, s, comma, name.start, ',');
        copy(e, s, name.start, name.end);
        copy_mark(e, s, name.end, s->tokens[value].start, ':');
        t->step.key = json_string_inside(source_spelling(s, value - 1));
        write_value(e, t, type, value);
    }
    t->has_members = written > 0;
    return written;
}

typedef struct {
    slice name; /* The table keeps it alive. */
    bool is_written;
} table_key;

static int compare_keys(const void *a, const void *b) {
    return slice_compare(((const table_key *)a)->name, ((const table_key *)b)->name);
}

static void list_keys(const encoder *e, const level *t, table_key *keys, size_t count) {
    lua_State *L = e->L;
    table_key *key = keys;
    for (lua_pushnil(L); lua_next(L, t->index); lua_pop(L, 1)) {
        if (lua_type(L, -2) != LUA_TSTRING) refuse_keys(e, t);
        *key++ = (table_key){vm_to_slice(L, -2), false};
    }
    qsort(keys, count, sizeof *keys, compare_keys);
    if (!t->container) return;
    for (uint32_t old = t->container->token + 1; old < t->container->next_token;
         old = source_next_token(t->source, old + 1)) {
        source_push_token(L, t->source, old);
        key = bsearch(&(table_key){vm_to_slice(L, -1), false}, keys, count, sizeof *keys, compare_keys);
        if (key) key->is_written = true;
        lua_pop(L, 1);
    }
}

static void write_new_members(encoder *e, level *t, size_t count) {
    lua_State *L = e->L;
    table_key few[FEW_KEYS];
    table_key *keys = count <= FEW_KEYS ? few : lua_newuserdata(L, count * sizeof *keys);
    list_keys(e, t, keys, count);
    e->edits++;
    for (const table_key *key = keys; key < keys + count; key++) {
        if (key->is_written) continue;
        buffer *out = flush(e);
        if (t->has_members) buffer_add_char(out, ',');
        t->has_members = true;
        if (!json_write_string(out, key->name)) refuse(e, t->outer, "has a key that is not valid UTF-8");
        buffer_add_char(out, ':');
        t->step.key = key->name;
        vm_push_slice(L, key->name);
        lua_rawget(L, t->index);
        write_value(e, t, lua_type(L, -1), NO_TOKEN);
    }
    if (keys != few) lua_pop(L, 1);
}

static void write_object(encoder *e, level *t) {
    uint32_t last_end = 0;
    open_table(e, t, '{');
    size_t written = t->container ? write_old_members(e, t, &last_end) : 0;
    size_t count = count_keys(e->L, t->index);
    if (count > written) write_new_members(e, t, count);
    close_table(e, t, last_end, '}');
}

static void copy_whole(encoder *e, const level *t) {
    copy(e, t->source, t->source->tokens[t->container->token].start, t->container->end);
}

/* Members that a later one shadows stay only while nothing changes: they may hold what a script removed. */
static void write_object_with_repeats(encoder *e, level *t) {
    size_t start = flush(e)->len, edits = e->edits;
    write_object(e, t);
    if (e->edits != edits || e->compact) return;
    flush(e)->len = start;
    copy_whole(e, t);
}

/* Finds the table's source. Returns whether weir.array has marked it instead. */
static bool recall(encoder *e, level *t, uint32_t token) {
    lua_State *L = e->L;
    const source_container *expected =
        token == NO_TOKEN ? NULL : source_container_at(t->outer->source, token);
    if (expected && expected->table == t->table && lua_getmetatable(L, t->index)) {
        bool is_same = lua_topointer(L, -1) == t->outer->source->metatable;
        lua_pop(L, 1);
        if (LIKELY(is_same)) {
            t->source = t->outer->source;
            t->container = expected;
            return false;
        }
    }
    bool is_marked = value_recall(L, t->index, &t->source, &t->container);
    if (!expected || t->container != expected) e->edits++;
    return is_marked;
}

static void check_nesting(const encoder *e, const level *t) {
    for (const level *around = t->outer; around; around = around->outer) {
        if (around->table == t->table) refuse(e, t->outer, "is a table that contains itself, a cycle,");
    }
    if (t->depth > VALUE_MAX_DEPTH) refuse(e, t->outer, "is nested too deeply");
}

static void write_table(encoder *e, const level *outer, uint32_t token) {
    lua_State *L = e->L;
    level t = {outer, lua_topointer(L, -1), lua_gettop(L), outer ? outer->depth + 1 : 1};
    check_nesting(e, &t);
    bool is_marked = recall(e, &t, token);
    bool was_array = t.container && source_first_byte(t.source, t.container->token) == '[';
    size_t length = lua_objlen(L, t.index);
    bool is_array = length || is_marked || (was_array && !count_keys(L, t.index));
    if (t.container && is_array != was_array) {
        e->edits++;
        t.source = NULL;
        t.container = NULL;
    }
    if (is_array)
        write_array(e, &t, length);
    else if (t.container && t.container->repeats_keys)
        write_object_with_repeats(e, &t);
    else if (t.container && !e->compact && source_is_flat_and_untouched(L, t.index, t.source, t.container))
        copy_whole(e, &t);
    else
        write_object(e, &t);
}

static void encode(lua_State *L, int index, const char *name, bool compact, buffer *out) {
    encoder e = {vm_of(L), L, name, out, compact};
    lua_pushvalue(L, index);
    write_value(&e, NULL, lua_type(L, -1), NO_TOKEN);
    if (flush(&e)->failed) vm_raise_no_memory(L);
}

void value_encode(lua_State *L, int index, const char *name, buffer *out) {
    encode(L, index, name, false, out);
}

void value_encode_compact(lua_State *L, int index, const char *name, buffer *out) {
    encode(L, index, name, true, out);
}

static bool is_same_scalar(lua_State *L, int index, slice json) {
    if (!json.len || json.ptr[0] == '{' || json.ptr[0] == '[') return false;
    value_push_json(L, json);
    bool same = lua_rawequal(L, index, -1);
    lua_pop(L, 1);
    return same;
}

bool value_encode_if_changed(lua_State *L, int index, slice json, const char *name, buffer *out) {
    json = json_trim(json);
    if (is_same_scalar(L, vm_absolute(L, index), json)) return false;
    size_t start = out->len;
    value_encode(L, index, name, out);
    if (!slice_equal(slice_skip(buffer_slice(out), start), json)) return true;
    out->len = start;
    return false;
}
