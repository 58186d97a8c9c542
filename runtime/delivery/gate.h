/* When a sink may start its next request: its concurrency, its rate, a hold that the receiver asked for,
 * and the breaker. Pure: the caller brings the time, in milliseconds on any steady clock. A zeroed gate
 * is ready once it is configured. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { GATE_OUTAGES_TO_BREAK = 20, GATE_FIRST_PROBE_MS = 250, GATE_LONGEST_PROBE_MS = 5000 };

/* No time lets the next request start: one that is in flight has to end first. */
#define GATE_SHUT INT64_MAX

typedef struct {
    size_t concurrency;
    double rate; /* Requests a second; 0 for any. */
    bool breaker;
} gate_limits;

typedef struct {
    gate_limits limits;
    size_t in_flight;
    double next_slot_ms; /* By the rate. */
    int64_t held_until_ms;

    uint64_t era; /* Which receiver this is. */
    uint32_t outages_in_a_row;
    bool broken, probing;
    int64_t probe_gap_ms, next_probe_ms;
} gate;

/* What a request in flight holds. */
typedef struct {
    uint64_t era;
    bool probe;
} gate_ticket;

typedef enum { GATE_NO_NEWS, GATE_ANSWERED, GATE_OUTAGE } gate_news;
typedef enum { GATE_UNCHANGED, GATE_BROKE, GATE_RECOVERED } gate_change;

/* Turning the breaker off while it is open is a recovery. */
gate_change gate_configure(gate *g, gate_limits limits, int64_t now_ms);

/* The sink has another receiver now, so all that was learnt about the last one is void, and so is the
 * news of the requests in flight. */
void gate_forget(gate *g);

/* Whether the request went to the present receiver. */
static inline bool gate_ticket_is_current(const gate *g, gate_ticket ticket) {
    return ticket.era == g->era;
}

/* When the next request may start: `now_ms`, a later time, or GATE_SHUT. */
int64_t gate_next_start_ms(const gate *g, int64_t now_ms);

gate_ticket gate_enter(gate *g, int64_t now_ms);
gate_change gate_leave(gate *g, gate_ticket ticket, gate_news news, int64_t now_ms);

/* No request starts before `until_ms`. A hold is never shortened. */
void gate_hold(gate *g, gate_ticket ticket, int64_t until_ms);
