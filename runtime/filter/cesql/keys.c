/* Finds what an expression demands of the type, for the route index. */
#include "filter/cesql/tree.h"

static void add_keys(const cesql_node *node, type_keys *keys);

static bool is_type(const cesql_node *node) {
    return node->kind == NODE_ATTRIBUTE && slice_is(node->value.text, "type");
}

static bool is_string(const cesql_node *node) {
    return node->kind == NODE_LITERAL && node->value.type == CESQL_STRING;
}

static type_key key_of_comparison(const cesql_node *left) {
    const cesql_node *right = left->next;
    if (left->operator_after != OPERATOR_EQUAL || right->next) return TYPE_KEY_ANY;
    if (is_type(left) && is_string(right)) return (type_key){right->value.text, true};
    if (is_string(left) && is_type(right)) return (type_key){left->value.text, true};
    return TYPE_KEY_ANY;
}

/* In "a AND b AND (c OR rest)", the narrower of a and b will do. Failing both, it is c's keys and the
 * rest's. XOR is like OR here, since one side must hold. */
static void add_logic_keys(const cesql_node *operand, type_keys *keys) {
    size_t required = keys->count;
    for (; operand; operand = operand->next) {
        size_t start = keys->count;
        if (operand->operator_after == OPERATOR_AND || !operand->next) {
            add_keys(operand, keys);
            type_keys_keep_narrower(keys, required, start);
            continue;
        }
        if (type_keys_selective(keys, required)) return;
        keys->count = required;
        add_keys(operand, keys);
        required = keys->count;
    }
}

static void add_keys(const cesql_node *node, type_keys *keys) {
    if (node->kind == NODE_LOGIC) {
        add_logic_keys(node->operands, keys);
    } else if (node->kind == NODE_OPERATIONS) {
        type_keys_add(keys, key_of_comparison(node->operands));
    } else if (node->kind == NODE_LIKE && is_type(node->operands)) {
        type_keys_add_pattern(keys, node->like);
    } else if (node->kind == NODE_IN && is_type(node->operands)) {
        for (const cesql_node *member = node->operands->next; member; member = member->next)
            type_keys_add(keys, is_string(member) ? (type_key){member->value.text, true} : TYPE_KEY_ANY);
    } else {
        type_keys_add(keys, TYPE_KEY_ANY);
    }
}

void cesql_add_type_keys(const cesql *sql, type_keys *keys) {
    add_keys(sql->root, keys);
}
