#include "json/value.h"

#include "json/notes.h"
#include "json/string.h"

const char *json_type_name(json_type type) {
    static const char names[][12] = {"nothing",  "null",     "a boolean", "a boolean",
                                     "a number", "a string", "an array",  "an object"};
    return names[type];
}

/* Between the tokens of valid text, whatever is not above a space is white space. */
static inline const char *skip_space(const char *at) {
    while (UNLIKELY((unsigned char)*at <= ' '))
        at++;
    return at;
}

static inline slice token_between(const char *start, const char *mark) {
    while (UNLIKELY((unsigned char)mark[-1] <= ' '))
        mark--;
    return (slice){start, (size_t)(mark - start)};
}

static inline const char *place_of(const json_cursor *c, uint64_t bits) {
    return c->notes->text + c->block * JSON_BLOCK_SIZE + __builtin_ctzll(bits);
}

static inline const char *take_mark(json_cursor *c) {
    while (!c->marks)
        c->marks = c->notes->blocks[++c->block].marks;
    const char *mark = place_of(c, c->marks);
    c->marks &= c->marks - 1;
    return mark;
}

/* Takes the marks up to the end of the container that has just opened. */
static inline void take_container(json_cursor *c) {
    const json_block *blocks = c->notes->blocks;
    uint32_t levels = 1;
    for (;;) {
        for (uint64_t rest = blocks[c->block].brackets & c->marks; rest; rest &= rest - 1) {
            const char *bracket = place_of(c, rest);
            levels += 2U * json_bracket_opens(*bracket) - 1;
            if (levels) continue;
            c->marks &= ~(rest ^ (rest - 1));
            return;
        }
        uint32_t outside = blocks[++c->block].depth - levels;
        while (blocks[c->block].lowest > outside)
            c->block++;
        levels = blocks[c->block].depth - outside;
        c->marks = blocks[c->block].marks;
    }
}

json_cursor json_enter(json_value container) {
    if (!container.text.len || (container.text.ptr[0] | 0x20) != '{') return (json_cursor){0};
    size_t offset = (size_t)(container.text.ptr - container.notes->text);
    size_t block = offset / JSON_BLOCK_SIZE;
    const char *close = container.text.ptr + container.text.len - 1;
    return (json_cursor){
        .notes = container.notes,
        .at = skip_space(container.text.ptr + 1) == close ? close : container.text.ptr,
        .close = close,
        .block = block,
        .marks = container.notes->blocks[block].marks & (~UINT64_C(1) << offset % JSON_BLOCK_SIZE),
    };
}

static inline __attribute__((always_inline)) bool step(json_cursor *c, bool in_object, slice *key,
                                                       slice *value) {
    if (c->at == c->close) return false;
    const char *start = skip_space(c->at + 1);
    *key = (slice){0};
    if (in_object) {
        const char *colon = take_mark(c);
        *key = token_between(start, colon);
        start = skip_space(colon + 1);
    }
    c->at = take_mark(c);
    if (c->at == start) {
        take_container(c);
        c->at = take_mark(c);
    }
    *value = token_between(start, c->at);
    return true;
}

static inline bool is_in_object(const json_cursor *c) {
    return c->close && *c->close == '}';
}

bool json_next(json_cursor *cursor, slice *key, json_value *value) {
    json_cursor c = *cursor;
    slice quoted, text;
    if (!step(&c, is_in_object(&c), &quoted, &text)) return false;
    *cursor = c;
    if (key) *key = quoted;
    *value = (json_value){text, c.notes};
    return true;
}

size_t json_count(json_value container, size_t at_most) {
    json_cursor c = json_enter(container);
    size_t count = 0;
    for (slice key, text; count < at_most && step(&c, is_in_object(&c), &key, &text);)
        count++;
    return count;
}

static inline bool is_key(slice quoted, slice key) {
    char first = (char)(key.len ? key.ptr[0] : '"');
    return (quoted.ptr[1] == first || quoted.ptr[1] == '\\') && json_string_equals(quoted, key);
}

static void draw_outline(json_value object, json_outline *outline) {
    json_cursor c = json_enter(object);
    size_t count = 0;
    while (count < COUNT_OF(outline->members) &&
           step(&c, true, &outline->members[count].key, &outline->members[count].value))
        count++;
    outline->count = c.at == c.close ? count : SIZE_MAX;
}

json_value json_member(json_value object, slice key) {
    json_value found = {0};
    if (json_type_of(object) != JSON_OBJECT) return found;
    json_outline *outline = object.outline;
    if (outline && !outline->count) draw_outline(object, outline);
    if (outline && outline->count != SIZE_MAX) {
        for (size_t i = outline->count; i-- > 0;) {
            if (is_key(outline->members[i].key, key))
                return (json_value){outline->members[i].value, object.notes};
        }
        return found;
    }
    json_cursor c = json_enter(object);
    for (slice quoted, text; step(&c, true, &quoted, &text);) {
        if (is_key(quoted, key)) found = (json_value){text, c.notes};
    }
    return found;
}

json_value json_element(json_value array, size_t position) {
    if (json_type_of(array) != JSON_ARRAY) return (json_value){0};
    json_cursor c = json_enter(array);
    for (slice key, text; position && step(&c, false, &key, &text);) {
        if (--position == 0) return (json_value){text, c.notes};
    }
    return (json_value){0};
}
