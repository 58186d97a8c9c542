/* Lua's patterns, matched under the CPU budget. LuaJIT's own matcher cannot be interrupted, and an
 * event's data can make it backtrack for years. Private to this folder. Faults are raised. */
#pragma once

#include "script/vm/vm.h"

enum { PATTERN_MAX_CAPTURES = 32 };

typedef struct {
    const char *start, *end; /* `end` is NULL until its ")" is reached. */
    bool is_position;
} pattern_capture;

typedef struct {
    vm *vm;
    lua_State *L;
    const char *subject, *subject_end, *pattern, *pattern_end;
    int depth, capture_count;
    pattern_capture captures[PATTERN_MAX_CAPTURES];
} pattern_matcher;

/* A leading "^" is for the caller to take off. */
void pattern_prepare(pattern_matcher *m, lua_State *L, slice subject, slice pattern);

/* Where the match that starts at `at` ends, or NULL. */
const char *pattern_match(pattern_matcher *m, const char *at);

/* The first match at or after `from`. Its `ptr` is NULL if there is none. */
slice pattern_search(pattern_matcher *m, const char *from);
