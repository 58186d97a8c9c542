#include "cli/import/code_tree.h"

#include "cli/import/names.h"

/* A function may use 60 locals from outside it, which is the tightest of Lua's limits. */
enum { MOST_LOCALS = 55, LONGEST_VARIABLE = 32 };

static code *make(code_context *c, code node) {
    code *kept = arena_alloc(c->memory, sizeof *kept);
    if (kept) *kept = node;
    c->failed |= !kept;
    return kept;
}

code *code_verbatim(code_context *c, const char *source) {
    return make(c, (code){CODE_VERBATIM, slice_of(source)});
}

code *code_number(code_context *c, uint64_t number) {
    return make(c, (code){CODE_NUMBER, .number = number});
}

code *code_string(code_context *c, slice text) {
    return make(c, (code){CODE_STRING, text});
}

code *code_call(code_context *c, const char *function) {
    return make(c, (code){CODE_CALL, slice_of(function)});
}

code *code_table(code_context *c) {
    return make(c, (code){CODE_TABLE});
}

code *code_tall_table(code_context *c) {
    return make(c, (code){CODE_TABLE, .tall = true});
}

code *code_table_call(code_context *c, const char *function, code *table) {
    return code_add(c, make(c, (code){CODE_TABLE_CALL, slice_of(function)}), table);
}

code *code_handler(code_context *c) {
    return make(c, (code){CODE_HANDLER});
}

code *code_method_call(code_context *c, const code *variable, const char *method) {
    return make(c, (code){CODE_CALL, slice_of(method), .variable = variable});
}

code *code_block(code_context *c) {
    return make(c, (code){CODE_BLOCK});
}

code *code_declare(code_context *c, const code *variable, code *value) {
    return code_add(c, make(c, (code){CODE_DECLARATION, .variable = variable}), value);
}

code *code_comment(code_context *c, slice text) {
    return make(c, (code){CODE_COMMENT, text});
}

code *code_comment_item(code_context *c, slice text) {
    return make(c, (code){CODE_COMMENT_ITEM, text});
}

code *code_set(code_context *c, code *table, slice key, const code *value) {
    code_item *item = table && value ? arena_alloc(c->memory, sizeof *item) : NULL;
    if (!item) {
        c->failed = true;
        return table;
    }
    *item = (code_item){key, value};
    *(table->last ? &table->last->next : &table->first) = item;
    table->last = item;
    table->count++;
    return table;
}

code *code_add(code_context *c, code *to, const code *item) {
    return code_set(c, to, (slice){0}, item);
}

size_t code_count(const code *container) {
    return container ? container->count : 0;
}

bool code_is_name(slice text) {
    for (size_t i = 0; i < text.len; i++) {
        if (!ascii_is_alphanumeric(text.ptr[i]) && text.ptr[i] != '_') return false;
    }
    return text.len && !ascii_is_digit(text.ptr[0]) &&
           !slice_is_one_of(text,
                            "and break do else elseif end false for function goto if in local nil not or "
                            "repeat return then true until while");
}

code *code_variable(code_context *c, slice wish) {
    buffer name = {0};
    names_add_plain(&name, slice_take(wish, LONGEST_VARIABLE), "", '_');
    if (!code_is_name(buffer_slice(&name)) || slice_is_one_of(buffer_slice(&name), "weir ev sinks under _")) {
        buffer_clear(&name);
        buffer_add_text(&name, "to_");
        names_add_plain(&name, slice_take(wish, LONGEST_VARIABLE), "", '_');
    }
    slice unique = names_claim(&c->variables, c->memory, &name, '_');
    buffer_free(&name);
    c->failed |= !unique.ptr;
    return make(c, (code){CODE_VARIABLE, unique});
}

bool code_needs_variable_table(const code_context *c) {
    return c->variables.count > MOST_LOCALS;
}
