/* Which dead letters a command means, and a walk over them, a page at a time. */
#pragma once

#include "cli/operate/session.h"

typedef struct {
    admin_request request; /* The selectors. Its user sets the verb, `limit`, `data` and `up_to`. */
    bool filtered;         /* It has a selector other than ids. */
    uint64_t *ids;         /* Rising, each once. With none, any id will do. */
    size_t id_count;
} letter_choice;

/* Reads the operands and the selectors. What is wrong is reported, and decides the status. */
cli_status letter_choice_read(const cli_args *args, letter_choice *choice);
void letter_choice_free(letter_choice *choice);

/* Fails if the sink, or one of the ids, does not exist. */
bool letter_choice_check(session *s, const letter_choice *choice);

/* Makes the request for each page, and calls `on_page` with its answer in the session. */
bool letter_choice_walk(session *s, const letter_choice *choice, bool (*on_page)(session *, void *context),
                        void *context);
