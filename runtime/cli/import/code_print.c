/* An expression stays on its line if it fits. Otherwise a table takes a line for each item; a call leaves
 * the breaking to its table or handler if it has one, and else takes a line for each argument. */
#include "base/utf8.h"
#include "cli/import/code_tree.h"

enum { PAGE_WIDTH = 110, INDENT = 2 };

typedef struct {
    buffer *out;
    bool variable_table;
    size_t line_start;
    int depth;
    bool flat;    /* Trying an expression on one line, */
    bool spilled; /* and it will not do. */
} printer;

static void print_expression(printer *p, const code *node, size_t room_after);
static void print_statements(printer *p, const code *block);

static void put(printer *p, const char *text) {
    buffer_add_text(p->out, text);
}

static void end_line(printer *p) {
    put(p, "\n");
    p->line_start = p->out->len;
}

static void indent(printer *p) {
    buffer_printf(p->out, "%*s", p->depth * INDENT, "");
}

static size_t column(const printer *p) {
    return p->out->len - p->line_start;
}

static void print_string(printer *p, slice text) {
    long excess_doubles = 0;
    for (size_t i = 0; i < text.len; i++)
        excess_doubles += (text.ptr[i] == '"') - (text.ptr[i] == '\'');
    char quote = excess_doubles > 0 ? '\'' : '"';
    buffer_add_char(p->out, quote);
    while (text.len) {
        uint32_t c = 0;
        size_t len = utf8_decode(text, &c);
        if (c == '\n') {
            put(p, "\\n");
        } else if (!len || utf8_is_control(c)) {
            buffer_printf(p->out, "\\%03d", (unsigned char)text.ptr[0]);
            len = 1;
        } else {
            if (c == '\\' || c == (uint32_t)quote) put(p, "\\");
            buffer_add(p->out, slice_take(text, len));
        }
        text = slice_skip(text, len);
    }
    buffer_add_char(p->out, quote);
}

static void print_item(printer *p, const code_item *item, size_t room_after) {
    if (item->key.ptr && code_is_name(item->key)) {
        buffer_printf(p->out, "%.*s = ", SLICE_ARG(item->key));
    } else if (item->key.ptr) {
        put(p, "[");
        print_string(p, item->key);
        put(p, "] = ");
    }
    print_expression(p, item->value, room_after);
}

static void print_items_in_line(printer *p, const code *node, size_t room_after) {
    for (const code_item *item = node->first; item && !p->spilled; item = item->next) {
        print_item(p, item, room_after);
        if (item->next) put(p, ", ");
    }
}

static void print_items_on_lines(printer *p, const code *node, bool last_comma) {
    end_line(p);
    p->depth++;
    for (const code_item *item = node->first; item; item = item->next) {
        indent(p);
        print_item(p, item, 1);
        if (item->next || last_comma) put(p, ",");
        end_line(p);
    }
    p->depth--;
    indent(p);
}

static void print_table(printer *p, const code *table) {
    put(p, "{");
    if (p->flat) {
        p->spilled |= table->tall;
        put(p, " ");
        print_items_in_line(p, table, 0);
        put(p, " ");
    } else {
        print_items_on_lines(p, table, true);
    }
    put(p, "}");
}

/* Whether what was printed from `start` on has a first line that is too long. */
static bool opens_too_wide(const printer *p, const printer *before, size_t start) {
    slice printed = slice_skip(buffer_slice(p->out), start);
    return start - before->line_start + slice_cut(&printed, '\n').len > PAGE_WIDTH;
}

static void take_back(printer *p, const printer *before, size_t start) {
    *p = *before;
    p->out->len = start;
}

/* Leaves the breaking to a table or a handler among the arguments. False if that does not work. */
static bool print_hugged_arguments(printer *p, const code *call) {
    bool hugs = false;
    for (const code_item *item = call->first; item; item = item->next)
        hugs |= item->value->kind == CODE_TABLE || item->value->kind == CODE_HANDLER;
    if (!hugs) return false;
    printer before = *p;
    size_t start = p->out->len;
    /* Only a handler can do the breaking in a table's place. */
    print_items_in_line(p, call,
                        call->last->value->kind == CODE_HANDLER ? strlen(", function(ev)") : PAGE_WIDTH);
    return !opens_too_wide(p, &before, start);
}

static void print_call(printer *p, const code *call) {
    if (call->variable) {
        print_expression(p, call->variable, 0);
        put(p, ":");
    }
    buffer_add(p->out, call->text);
    put(p, "(");
    printer before = *p;
    size_t start = p->out->len;
    if (p->flat) {
        print_items_in_line(p, call, 0);
    } else if (!print_hugged_arguments(p, call)) {
        take_back(p, &before, start);
        print_items_on_lines(p, call, false);
    }
    put(p, ")");
}

static void print_handler_body(printer *p, const code *handler) {
    put(p, "(ev)");
    end_line(p);
    p->depth++;
    print_statements(p, handler);
    p->depth--;
    indent(p);
    put(p, "end");
}

static void print_kind(printer *p, const code *node) {
    switch (node->kind) {
    case CODE_NUMBER:
        buffer_add_u64(p->out, node->number);
        break;
    case CODE_STRING:
        print_string(p, node->text);
        break;
    case CODE_CALL:
        print_call(p, node);
        break;
    case CODE_TABLE:
        print_table(p, node);
        break;
    case CODE_TABLE_CALL:
        buffer_printf(p->out, "%.*s ", SLICE_ARG(node->text));
        print_table(p, node->first->value);
        break;
    case CODE_HANDLER:
        p->spilled |= p->flat;
        put(p, "function");
        if (!p->flat) print_handler_body(p, node);
        break;
    default:
        if (node->kind == CODE_VARIABLE && p->variable_table) put(p, "sinks.");
        buffer_add(p->out, node->text);
    }
}

static void print_expression(printer *p, const code *node, size_t room_after) {
    if (p->flat) {
        print_kind(p, node);
        p->spilled |= column(p) > PAGE_WIDTH;
        return;
    }
    size_t start = p->out->len;
    p->flat = true;
    print_kind(p, node);
    /* stylua breaks a table somewhat early, and never joins one again. */
    size_t margin = node->kind == CODE_CALL ? 0 : 2;
    bool fits = !p->spilled && column(p) + room_after + margin <= PAGE_WIDTH;
    p->flat = p->spilled = false;
    if (fits) return;
    p->out->len = start;
    print_kind(p, node);
}

static void print_comment(printer *p, const code *comment) {
    bool is_item = comment->kind == CODE_COMMENT_ITEM;
    if (!is_item && p->out->len) end_line(p);
    buffer text = {0};
    utf8_add_printable(&text, comment->text);
    p->out->failed |= text.failed;
    put(p, is_item ? "-- -" : "--");
    size_t margin = column(p);
    for (slice rest = buffer_slice(&text); rest.len;) {
        slice word = slice_cut(&rest, ' ');
        if (column(p) > margin && column(p) + 1 + word.len > PAGE_WIDTH) {
            end_line(p);
            put(p, is_item ? "--  " : "--");
        }
        if (word.len) buffer_printf(p->out, " %.*s", SLICE_ARG(word));
    }
    buffer_free(&text);
}

/* Prints a value after its "=", or `hung` on the next line, and says how many lines it began. */
static size_t print_assigned(printer *p, const code *value, bool hung) {
    size_t start = p->out->len, lines = 0;
    p->depth += hung;
    if (hung) {
        end_line(p);
        indent(p);
    } else {
        put(p, " ");
    }
    print_expression(p, value, 0);
    p->depth -= hung;
    for (size_t i = start; i < p->out->len; i++)
        lines += p->out->ptr[i] == '\n';
    return lines;
}

static void print_assignment(printer *p, const code *value) {
    put(p, " =");
    printer before = *p;
    size_t start = p->out->len, hung_lines = print_assigned(p, value, true);
    take_back(p, &before, start);
    if (print_assigned(p, value, false) <= hung_lines) return;
    take_back(p, &before, start);
    print_assigned(p, value, true);
}

static void print_declaration(printer *p, const code *declaration) {
    const code *value = declaration->first->value;
    if (!p->variable_table) put(p, "local ");
    if (value->kind == CODE_HANDLER) put(p, "function ");
    print_kind(p, declaration->variable);
    if (value->kind == CODE_HANDLER) {
        print_handler_body(p, value);
    } else {
        print_assignment(p, value);
    }
}

static void print_statements(printer *p, const code *block) {
    for (const code_item *item = block->first; item; item = item->next) {
        const code *statement = item->value;
        if (statement->kind == CODE_BLOCK) {
            print_statements(p, statement);
            continue;
        }
        indent(p);
        if (statement->kind == CODE_COMMENT || statement->kind == CODE_COMMENT_ITEM) {
            print_comment(p, statement);
        } else if (statement->kind == CODE_DECLARATION) {
            print_declaration(p, statement);
        } else {
            print_expression(p, statement, 0);
        }
        end_line(p);
    }
}

void code_print(const code_context *c, const code *block, buffer *out) {
    out->failed |= c->failed;
    if (out->failed) return;
    printer p = {.out = out, .variable_table = code_needs_variable_table(c), .line_start = out->len};
    print_statements(&p, block);
}
