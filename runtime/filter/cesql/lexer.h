/* Cuts an expression into tokens. Private to this folder. */
#pragma once

#include "filter/cesql/tree.h"

typedef enum {
    TOKEN_END,
    TOKEN_WORD, /* A name or a keyword. */
    TOKEN_DIGITS,
    TOKEN_STRING,
    TOKEN_UNCLOSED_STRING,
    TOKEN_SYMBOL, /* Punctuation, or any character that the language has no use for. */
} cesql_token_kind;

typedef struct {
    cesql_token_kind kind;
    slice text;
    cesql_operator binary; /* What it means between two operands, if anything. */
} cesql_token;

/* Takes the next token off `rest`. */
cesql_token cesql_next_token(slice *rest);

/* A string token's value, or a slice with a NULL `ptr` when memory runs out. */
slice cesql_unquote(arena *memory, slice token);
