/* A doubly linked list whose links live in its members. Zeroed lists and links are ready. */
#pragma once

#include <stdbool.h>

#include "base/macros.h"

typedef struct list_link {
    struct list_link *next, *previous;
} list_link;

typedef struct {
    list_link *first, *last;
    size_t count;
} list;

/* Visits each link in order. The body may remove the one it is at. */
#define list_each(name, in)                                                            \
    for (list_link *name = (in)->first, *name##_next = name ? name->next : NULL; name; \
         name = name##_next, name##_next = name ? name->next : NULL)

/* Puts `link` in front of `position`, or at the end when that is NULL. */
static inline void list_insert(list *l, list_link *position, list_link *link) {
    link->next = position;
    link->previous = position ? position->previous : l->last;
    *(link->previous ? &link->previous->next : &l->first) = link;
    *(position ? &position->previous : &l->last) = link;
    l->count++;
}

static inline void list_append(list *l, list_link *link) {
    list_insert(l, NULL, link);
}

static inline void list_remove(list *l, list_link *link) {
    *(link == l->first ? &l->first : &link->previous->next) = link->next;
    *(link->next ? &link->next->previous : &l->last) = link->previous;
    *link = (list_link){0};
    l->count--;
}

/* Removes and returns the first link, or NULL. */
static inline list_link *list_shift(list *l) {
    list_link *first = l->first;
    if (first) list_remove(l, first);
    return first;
}

/* For a link that is in this list or in none. */
static inline bool list_holds(const list *l, const list_link *link) {
    return link->previous || l->first == link;
}

/* Moves every link of `from` to the end of `to`. */
static inline void list_move_all(list *to, list *from) {
    if (!from->first) return;
    from->first->previous = to->last;
    *(to->last ? &to->last->next : &to->first) = from->first;
    to->last = from->last;
    to->count += from->count;
    *from = (list){0};
}
