#include "delivery/gate.h"

#include "base/macros.h"

/* Timers fire a little late. A request that missed its slot by no more than this keeps the rhythm, which
 * is also what makes rates above one a millisecond possible. */
enum { RATE_SLACK_MS = 4 };

/* Keeps the times of an absurdly low rate within range. */
#define LONGEST_SLOT_MS 1e15

static double slot_ms(const gate *g) {
    return g->limits.rate > 0 ? MIN(1000 / g->limits.rate, LONGEST_SLOT_MS) : 0;
}

static gate_change mend(gate *g) {
    bool was_broken = g->broken;
    g->broken = false;
    g->outages_in_a_row = 0;
    return was_broken ? GATE_RECOVERED : GATE_UNCHANGED;
}

gate_change gate_configure(gate *g, gate_limits limits, int64_t now_ms) {
    g->limits = limits;
    g->next_slot_ms = MIN(g->next_slot_ms, (double)now_ms + slot_ms(g));
    return limits.breaker ? GATE_UNCHANGED : mend(g);
}

void gate_forget(gate *g) {
    g->era++;
    g->held_until_ms = 0;
    g->probing = false;
    mend(g);
}

int64_t gate_next_start_ms(const gate *g, int64_t now_ms) {
    if (g->in_flight >= g->limits.concurrency || (g->broken && g->probing)) return GATE_SHUT;
    int64_t start_ms = MAX(now_ms, g->held_until_ms);
    if (g->broken) start_ms = MAX(start_ms, g->next_probe_ms);
    return g->limits.rate > 0 ? MAX(start_ms, (int64_t)g->next_slot_ms) : start_ms;
}

gate_ticket gate_enter(gate *g, int64_t now_ms) {
    g->in_flight++;
    if (g->limits.rate > 0) {
        if ((double)now_ms - g->next_slot_ms > RATE_SLACK_MS) g->next_slot_ms = (double)now_ms;
        g->next_slot_ms += slot_ms(g);
    }
    if (g->broken) {
        g->probing = true;
        g->probe_gap_ms = MIN(g->probe_gap_ms * 2, GATE_LONGEST_PROBE_MS);
        g->next_probe_ms = now_ms + g->probe_gap_ms;
    }
    return (gate_ticket){.era = g->era, .probe = g->broken};
}

gate_change gate_leave(gate *g, gate_ticket ticket, gate_news news, int64_t now_ms) {
    g->in_flight--;
    if (!gate_ticket_is_current(g, ticket)) return GATE_UNCHANGED;
    if (ticket.probe) g->probing = false;
    if (news == GATE_ANSWERED) return mend(g);
    if (news == GATE_NO_NEWS || !g->limits.breaker || g->broken ||
        ++g->outages_in_a_row < GATE_OUTAGES_TO_BREAK)
        return GATE_UNCHANGED;

    g->broken = true;
    g->probe_gap_ms = GATE_FIRST_PROBE_MS;
    g->next_probe_ms = now_ms + g->probe_gap_ms;
    return GATE_BROKE;
}

void gate_hold(gate *g, gate_ticket ticket, int64_t until_ms) {
    if (gate_ticket_is_current(g, ticket)) g->held_until_ms = MAX(g->held_until_ms, until_ms);
}
