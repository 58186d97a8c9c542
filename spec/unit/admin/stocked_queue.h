/* A memory queue with something in it for every request to work on. The fuzz target uses it too.
 *
 * "orders" is declared, and has one waiting event and three dead letters: 1 and 3 are events, and 2 is bytes
 * that are none. "old" is parked, with such bytes waiting. */
#pragma once

#include <stdlib.h>

#include "admin/perform.h"
#include "event/record.h"

static inline void stocked_queue_committed(queue_commit *commit) {
    if (commit->transactions->outcome != QUEUE_STORED) abort();
}

static inline slice stocked_queue_record(arena *a) {
    event ev;
    error err;
    event_init(&ev, a);
    if (!event_set_string(&ev, SLICE("id"), SLICE("a"), &err) ||
        !event_set_string(&ev, SLICE("source"), SLICE("/s"), &err) ||
        !event_set_string(&ev, SLICE("type"), SLICE("shop.x"), &err))
        abort();
    return record_make(&ev, NULL, a);
}

static inline queue *stocked_queue_open(void) {
    error err;
    virtual_clock clock = {0};
    queue *q = queue_open(&(queue_options){.kind = "memory"}, &err);
    loop *l = loop_create_virtual(&clock, &err);
    if (!q || !l) abort();
    queue_destination *orders = queue_destination_named(q, SLICE("orders"));
    if (!queue_declare(q, &(queue_settings){.destination = orders}, 1, &err)) abort();

    arena memory = {0};
    queue_entry good = {.destination = orders, .body = stocked_queue_record(&memory)};
    queue_letter third = {.entry = good, .notes = SLICE("{}"), .type = SLICE("shop.x"), .status = 403};
    queue_letter second = {
        &third, {.destination = orders, .body = SLICE("\xff\0")}, SLICE("["), .status = 500};
    queue_letter first = third;
    first.next = &second;
    queue_entry parked = {&good, queue_destination_named(q, SLICE("old")), second.entry.body};
    queue_commit commit = {.transactions = &(queue_transaction){.appends = &parked, .letters = &first},
                           .loop = l,
                           .done = stocked_queue_committed};
    queue_commit_start(q, &commit);
    loop_advance(l, 0);
    loop_close(l);
    arena_free(&memory);
    return q;
}
