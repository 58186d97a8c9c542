/* Lua source as a tree, printed as stylua would lay it out. Text enters it only through code_string, keys
 * and code_comment, which keep it text.
 *
 * When memory runs out, `failed` is set and a constructor gives NULL, which all the others accept. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "base/map.h"

typedef struct code code;

/* Zero it and set `memory`. Free `variables` at the end. */
typedef struct {
    arena *memory;
    map variables;
    bool failed;
} code_context;

/* Expressions. `source` and `function` are Lua, and never a user's text. */
code *code_verbatim(code_context *c, const char *source);
code *code_number(code_context *c, uint64_t number);
code *code_string(code_context *c, slice text);
code *code_call(code_context *c, const char *function);
code *code_table(code_context *c);

/* A table that takes a line for each item even if it would fit on one. */
code *code_tall_table(code_context *c);

/* function { ... }, with no parentheses. */
code *code_table_call(code_context *c, const char *function, code *table);

/* function(ev) ... end */
code *code_handler(code_context *c);

/* A new variable whose name is like `wish`; and variable:method(). */
code *code_variable(code_context *c, slice wish);
code *code_method_call(code_context *c, const code *variable, const char *method);

/* Statements, beside calls. */
code *code_block(code_context *c);
code *code_declare(code_context *c, const code *variable, code *value);

/* A paragraph, wrapped, after a blank line. */
code *code_comment(code_context *c, slice text);

/* The same with a dash and a hanging indent, and no blank line. */
code *code_comment_item(code_context *c, slice text);

/* Appends an argument, an item or a statement, and returns `to`. One node may go into several places. */
code *code_add(code_context *c, code *to, const code *item);
code *code_set(code_context *c, code *table, slice key, const code *value);

size_t code_count(const code *container);

/* Lua allows only so many locals. Past that, variables are fields of a table `sinks`, which the caller
 * declares. */
bool code_needs_variable_table(const code_context *c);

void code_print(const code_context *c, const code *block, buffer *out);
