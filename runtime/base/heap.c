/* A pairing heap: insertion is constant, removal logarithmic on average. */
#include "base/heap.h"

#include <stddef.h>

/* Joins two trees, and returns the root. */
static heap_node *meld(heap_node *a, heap_node *b) {
    if (!a || !b) return a ? a : b;
    bool a_first = a->key != b->key ? a->key < b->key : a->order < b->order;
    heap_node *root = a_first ? a : b;
    heap_node *child = a_first ? b : a;
    child->sibling = root->child;
    if (root->child) root->child->before = child;
    child->before = root;
    root->child = child;
    return root;
}

static heap_node *take_sibling(heap_node **siblings) {
    heap_node *node = *siblings;
    if (!node) return NULL;
    *siblings = node->sibling;
    node->sibling = node->before = NULL;
    return node;
}

/* Joins siblings in pairs from the left, then the pairs from the right. */
static heap_node *meld_siblings(heap_node *siblings) {
    heap_node *pairs = NULL;
    while (siblings) {
        heap_node *left = take_sibling(&siblings);
        heap_node *pair = meld(left, take_sibling(&siblings));
        pair->sibling = pairs;
        pairs = pair;
    }
    heap_node *root = NULL;
    while (pairs)
        root = meld(root, take_sibling(&pairs));
    return root;
}

void heap_insert(heap *h, heap_node *node) {
    node->child = node->sibling = node->before = NULL;
    h->first = meld(h->first, node);
}

void heap_remove(heap *h, heap_node *node) {
    if (node == h->first) {
        h->first = NULL;
    } else {
        *(node->before->child == node ? &node->before->child : &node->before->sibling) = node->sibling;
        if (node->sibling) node->sibling->before = node->before;
    }
    h->first = meld(h->first, meld_siblings(node->child));
    node->child = node->sibling = node->before = NULL;
}
