/* What code.c builds and code_print.c prints. */
#pragma once

#include "cli/import/code.h"

typedef enum {
    CODE_VERBATIM,
    CODE_NUMBER,
    CODE_STRING,
    CODE_VARIABLE,
    CODE_CALL,
    CODE_TABLE,
    CODE_TABLE_CALL,
    CODE_HANDLER,
    CODE_BLOCK,
    CODE_DECLARATION,
    CODE_COMMENT,
    CODE_COMMENT_ITEM,
} code_kind;

typedef struct code_item {
    slice key; /* Its `ptr` is NULL when there is none. */
    const code *value;
    struct code_item *next;
} code_item;

struct code {
    code_kind kind;
    slice text;
    uint64_t number;
    const code *variable; /* What is declared, or whose method is called. */
    bool tall;
    code_item *first, *last;
    size_t count;
};

/* Whether Lua takes it for a name. */
bool code_is_name(slice text);
