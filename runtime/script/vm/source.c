#include "script/vm/source.h"

#include "script/vm/state.h"
#include "script/vm/value.h"
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "json/string.h"

/* One pass over text that is known to be valid, so it looks only for where things end. */
typedef struct {
    lua_State *L;
    const char *text, *end;
    buffer *tokens, *containers;
} survey;

static inline void *add_item(lua_State *L, buffer *items, size_t size) {
    if (UNLIKELY(items->capacity - items->len <= size)) {
        buffer_grow(items, size);
        vm_check_buffer(L, items);
        vm_check_budget(L);
    }
    items->len += size;
    return items->ptr + items->len - size;
}

static uint32_t token_count(const survey *s) {
    return (uint32_t)(s->tokens->len / sizeof(source_token));
}

static inline void add_token(survey *s, const char *start, size_t end, bool has_escapes) {
    source_token *token = add_item(s->L, s->tokens, sizeof *token);
    *token = (source_token){(uint32_t)(start - s->text) & INT32_MAX, has_escapes, end & INT32_MAX, false};
}

static inline const char *find_quote_or_escape(const survey *s, const char *at) {
#ifdef __SSE2__
    for (; s->end - at >= 16; at += 16) {
        __m128i bytes = _mm_loadu_si128((const void *)at);
        int found = _mm_movemask_epi8(_mm_or_si128(_mm_cmpeq_epi8(bytes, _mm_set1_epi8('"')),
                                                   _mm_cmpeq_epi8(bytes, _mm_set1_epi8('\\'))));
        if (found) return at + __builtin_ctz((unsigned)found);
    }
#endif
    while (at < s->end && *at != '"' && *at != '\\')
        at++;
    return at;
}

static const char *survey_string(survey *s, const char *start) {
    const char *at = find_quote_or_escape(s, start + 1);
    bool has_escapes = *at == '\\';
    while (*at == '\\')
        at = find_quote_or_escape(s, at + 2);
    add_token(s, start, (size_t)(++at - s->text), has_escapes);
    return at;
}

static bool is_filler(char c) {
    return c <= ' ' || c == ',' || c == ':';
}

static bool is_closer(char c) {
    return c == '}' || c == ']';
}

static const char *survey_word(survey *s, const char *start) {
    const char *at = start + 1;
    while (!is_filler(*at) && !is_closer(*at))
        at++;
    add_token(s, start, (size_t)(at - s->text), false);
    return at;
}

static const char *survey_container(survey *s, const char *start, int depth) {
    if (depth > VALUE_MAX_DEPTH)
        vm_raise(s->L, "JSON that is nested more than %d deep cannot become tables", VALUE_MAX_DEPTH);
    size_t index = s->containers->len / sizeof(source_container);
    uint32_t token = token_count(s), items = 0;
    add_item(s->L, s->containers, sizeof(source_container));
    add_token(s, start, index, false);

    const char *at = start + 1;
    for (;; items++) {
        while (is_filler(*at))
            at++;
        if (*at == '"')
            at = survey_string(s, at);
        else if (is_closer(*at))
            break;
        else if (*at == '{' || *at == '[')
            at = survey_container(s, at, depth + 1);
        else
            at = survey_word(s, at);
    }
    ((source_container *)(void *)s->containers->ptr)[index] = (source_container){
        .token = token,
        .next_token = token_count(s),
        .end = (uint32_t)(++at - s->text),
        .count = (*start == '{' ? items / 2 : items) & (INT32_MAX >> 1),
        .holds_containers = s->containers->len > (index + 1) * sizeof(source_container),
    };
    return at;
}

static void *place(char **room, slice contents) {
    void *start = memcpy(*room, contents.ptr, contents.len);
    *room += contents.len;
    return start;
}

static size_t index_slots(size_t container_count) {
    return 2 * container_count;
}

source *source_push(lua_State *L, slice json) {
    vm *v = vm_of(L);
    if (json.len > SOURCE_MAX_LENGTH) vm_raise_no_memory(L);
    survey found = {L, json.ptr, json.ptr + json.len, vm_spare(v, SPARE_TOKENS),
                    vm_spare(v, SPARE_CONTAINERS)};
    survey_container(&found, json.ptr, 1);

    size_t container_count = found.containers->len / sizeof(source_container);
    size_t index_size = index_slots(container_count) * sizeof(uint32_t);
    source *s =
        lua_newuserdata(L, sizeof *s + found.containers->len + found.tokens->len + json.len + index_size);
    *s = (source){.vm = v, .container_count = (uint32_t)container_count};
    char *room = (char *)(s + 1);
    s->containers = place(&room, buffer_slice(found.containers));
    s->tokens = place(&room, buffer_slice(found.tokens));
    s->index = (uint32_t *)(void *)room;
    room += index_size;
    s->text = place(&room, json);
    vm_spare(v, SPARE_TOKENS);
    vm_spare(v, SPARE_CONTAINERS);
    return s;
}

source *source_in_metatable(lua_State *L, int index) {
    lua_rawgeti(L, index, 1);
    source *s =
        lua_type(L, -1) == LUA_TUSERDATA && lua_objlen(L, -1) > sizeof *s ? lua_touserdata(L, -1) : NULL;
    lua_pop(L, 1);
    return s && s->vm == vm_of(L) && s->metatable == lua_topointer(L, index) ? s : NULL;
}

/* The slot that has the table's container, counted from 1, or the empty slot where it belongs. */
static uint32_t *index_slot(const source *s, const void *table) {
    size_t slots = index_slots(s->container_count);
    size_t slot = ((uint64_t)(uintptr_t)table * UINT64_C(0x9E3779B97F4A7C15) >> 32) * slots >> 32;
    while (s->index[slot] && s->containers[s->index[slot] - 1].table != table)
        slot = slot + 1 < slots ? slot + 1 : 0;
    return &s->index[slot];
}

const source_container *source_find(source *s, const void *table) {
    if (s->containers[0].table == table) return s->containers;
    if (!s->is_indexed) {
        memset(s->index, 0, index_slots(s->container_count) * sizeof *s->index);
        for (uint32_t i = 0; i < s->container_count; i++)
            *index_slot(s, s->containers[i].table) = i + 1;
        s->is_indexed = true;
    }
    uint32_t found = *index_slot(s, table);
    return found ? &s->containers[found - 1] : NULL;
}

void source_push_string(lua_State *L, slice quoted, bool has_escapes) {
    if (!has_escapes) {
        vm_push_slice(L, json_string_inside(quoted));
        return;
    }
    vm *v = vm_of(L);
    char *room = buffer_reserve(vm_spare(v, SPARE_UNESCAPED), quoted.len);
    if (!room) vm_raise_no_memory(L);
    lua_pushlstring(L, room, json_unescape(quoted, room));
    vm_spare(v, SPARE_UNESCAPED);
}
