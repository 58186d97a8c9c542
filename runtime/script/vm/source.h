/* What decoded tables remember of their JSON text. Private to this folder.
 *
 * A source is one userdata: the text, the place of each key and value in it, and the address of each
 * table made from it. Those tables share a metatable, whose first element is the source. So remembering
 * costs a table nothing, and a new table at a dead one's address is not mistaken for it. */
#pragma once

#include "script/vm/vm.h"

enum { SOURCE_MAX_LENGTH = INT32_MAX };

/* The first token is the outermost container, which is never asked for by its number. */
enum { NO_TOKEN = 0 };

/* A key or a value, in the order of the text. */
typedef struct {
    uint32_t start : 31;
    uint32_t has_escapes : 1;
    uint32_t end : 31;        /* For an array or an object, its index among the containers. */
    uint32_t is_shadowed : 1; /* A key that its object repeats later. */
} source_token;

typedef struct {
    const void *table;
    uint32_t token, next_token; /* Its own, and the one after all that it holds. */
    uint32_t end;
    uint32_t count : 30; /* Of members or elements. */
    uint32_t holds_containers : 1;
    uint32_t repeats_keys : 1;
} source_container;

typedef struct {
    const vm *vm; /* Tells a source from other userdata. */
    const void *metatable;
    char *text;
    source_token *tokens;
    source_container *containers;
    uint32_t container_count;
    bool is_indexed;
    uint32_t *index; /* From a table's address to its container. Filled when a table is found moved. */
} source;

/* Pushes the source of trimmed, valid JSON text that is an array or an object. */
source *source_push(lua_State *L, slice json);

/* The source in the metatable at `index`, or NULL. */
source *source_in_metatable(lua_State *L, int index);

/* NULL if the table was not made from this source. */
const source_container *source_find(source *s, const void *table);

/* Whether the value on top of the stack, which has that Lua `type`, is the scalar that the token spells. */
bool source_agrees(lua_State *L, int type, const source *s, uint32_t token);

/* An element near `token`, or near the end for NO_TOKEN, that agrees with that value. So one that
 * table.remove, insert or sort has moved a little keeps its spelling. Only in an array of scalars. */
uint32_t source_find_nearby(lua_State *L, int type, const source *s, const source_container *array,
                            uint32_t token);

/* Most objects are small, flat and left alone. One walk over the table shows that, with no look-ups. */
bool source_is_flat_and_untouched(lua_State *L, int index, const source *s, const source_container *object);

/* Finds what the table at `index` was decoded from, or sets both to NULL. Returns whether weir.array has
 * marked it instead. */
bool value_recall(lua_State *L, int index, source **s, const source_container **container);

void value_push_big_integer(lua_State *L, slice digits);

/* Pushes the string or key. `quoted` has its quotes. */
void source_push_string(lua_State *L, slice quoted, bool has_escapes);

static inline char source_first_byte(const source *s, uint32_t token) {
    return s->text[s->tokens[token].start];
}

/* NULL for a key or a scalar. */
static inline source_container *source_container_at(const source *s, uint32_t token) {
    char first = source_first_byte(s, token);
    return first == '{' || first == '[' ? &s->containers[s->tokens[token].end] : NULL;
}

/* Of a key or a scalar. */
static inline slice source_spelling(const source *s, uint32_t token) {
    source_token t = s->tokens[token];
    return (slice){s->text + t.start, (size_t)t.end - t.start};
}

static inline uint32_t source_next_token(const source *s, uint32_t token) {
    const source_container *container = source_container_at(s, token);
    return container ? container->next_token : token + 1;
}

static inline uint32_t source_end(const source *s, uint32_t token) {
    const source_container *container = source_container_at(s, token);
    return container ? container->end : s->tokens[token].end;
}

static inline void source_push_token(lua_State *L, const source *s, uint32_t token) {
    source_token t = s->tokens[token];
    if (UNLIKELY(t.has_escapes))
        source_push_string(L, source_spelling(s, token), true);
    else
        lua_pushlstring(L, s->text + t.start + 1, (size_t)t.end - t.start - 2);
}
