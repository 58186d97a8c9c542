/* What the files of this folder share. Nothing outside it includes this.
 *
 * An item's way: supply.c fetches it into the window; sink.c decides when a request may go; attempt.c
 * takes it out, has request.c build the request, and makes the call; answer.c reads the answer, and
 * replies.c the events in it; outcome.c gives each item its fate; the clerk commits that. */
#pragma once

#include "delivery/clerk.h"
#include "delivery/gate.h"
#include "delivery/token.h"
#include "delivery/window.h"
#include "event/record.h"

struct sink {
    const sink_context *context;
    const plan_sink *settings; /* Its plan is held. */
    sink_report *report;

    gate gate;
    window window;
    clerk clerk;
    shared_token *token; /* Made when first needed. */
    list attempts, spare_attempts;
    task_group yielded_attempts;
    size_t next_url;
    uint64_t urls_down; /* With affinity: a bit for each URL that has had an outage since the last answer. */
    uint64_t random;
    uint64_t generation; /* Rises when the window is emptied, so that older attempts add nothing to it. */

    queue_fetch fetch;
    bool fetching, interrupting, sweep_wanted;
    timer rest, sweep;

    /* The last failure that was worth a retry. The queue does not keep each event's. */
    int last_status;
    char last_cause[200];

    task pump; /* Does whatever can be done now. Every change defers it. */
    timer wake;
    bool hurried;
    task *recalled, *stopped;

    arena scratch; /* These two hold nothing between calls. */
    buffer text;
};

/* One request, and the events in it. */
typedef struct {
    sink *sink;
    list_link link;
    const plan_sink *settings; /* Its plan is held. */
    uint64_t generation;
    gate_ticket ticket;
    uint64_t began_ns;

    arena memory;
    queue_item **items;
    slice *records; /* As they are sent. */
    size_t count;

    const http_url *url;
    buffer target, lines, body;
    size_t own_lines_len; /* The lines up to here are the events'; the rest are made anew for each call. */
    slice payload;
    http_call call;

    shared_token *token;
    oauth2_waiter waiter;
    slice authorization;
    bool token_renewed;

    /* Each call of a hook may use a whole CPU budget, so hooks wait when the loop's turn is over. */
    bool may_yield;
    task resume;
    http_response answer; /* A copy, in `memory`. */
    list undecided;       /* Failed events that `on_failure` has yet to see. The other items are settled. */
    gate_news news;
} attempt;

/* Why an attempt failed for one event. */
typedef struct {
    verdict verdict;
    const char *cause;      /* For logs and reports, so never from the response's body. */
    hook_response response; /* What `on_failure` sees. */
    slice detail;           /* What a dead letter shows. */
    int64_t asked_ms;       /* How long the receiver asked to wait. */
} delivery_failure;

static inline void sink_wake(sink *s) {
    loop_defer(s->context->loop, &s->pump);
}

static inline int64_t sink_now_ms(const sink *s) {
    return loop_now_ms(s->context->loop);
}

/* Whether the receiver is keeping the sink from sending. */
static inline bool sink_is_stalled(const sink *s) {
    return s->gate.broken || s->gate.held_until_ms > sink_now_ms(s);
}

/* sink.c: acts on a change of the breaker. */
void sink_note_change(sink *s, gate_change change);

/* supply.c. Running it starts or interrupts a fetch, as the sink's state calls for. */
void supply_init(sink *s);
void supply_run(sink *s);
void supply_stop(sink *s);

/* attempt.c. Beginning takes items from the lane. It is false if that came to no request. */
bool attempt_begin(sink *s, window_lane *lane);
void attempt_abort_all(sink *s);
void attempt_free_spares(sink *s);

/* Sends a list of an attempt's items again, by themselves, at no cost in attempts. */
void attempt_resend(attempt *a, queue_item *items);
void attempt_halve(attempt *a);

/* request.c. Filling moves items from the lane into the attempt, and buries those that cannot be sent.
 * Building makes all of the request that stays the same from call to call; finishing adds the rest. */
void request_fill(attempt *a, window_lane *lane, size_t most);
bool request_build(attempt *a, error *err);
bool request_finish(attempt *a, error *err);

/* answer.c. Both settle every item of the attempt. */
void answer_read(attempt *a, const http_response *response);
void answer_fail_all(attempt *a, verdict kind, const error *err);

/* replies.c. Settles the first `count` items as delivered, with the replies in the response: those of its
 * `statuses` body if `listed` is there, else the message itself. On false it has settled nothing. */
bool replies_take(attempt *a, size_t count, const http_response *response, json_value listed, error *err);

/* outcome.c. These four settle the items that they are given, but a failed one may be left undecided. */
void outcome_delivered(attempt *a, size_t index, int status);
void outcome_failed(attempt *a, size_t index, const delivery_failure *failure);
void outcome_expired(sink *s, queue_item *item);
void outcome_unreadable(sink *s, queue_item *item, const error *why);

/* These take from the attempt's `undecided`: the first for as long as the loop's turn lasts, the other all.
 */
void outcome_decide_more(attempt *a);
void outcome_release_undecided(attempt *a);

/* When the item expires, as a time of day. `r` is its record, or NULL if that cannot be opened. */
int64_t outcome_deadline_ms(const plan_sink *settings, const queue_item *item, const record *r);
int64_t outcome_item_deadline_ms(const plan_sink *settings, const queue_item *item);

/* Logs and reports that an attempt failed for `count` of its events. */
void outcome_report(attempt *a, size_t count, const delivery_failure *failure);

static inline void outcome_observe(const sink *s, slice bytes, const char *outcome, int status) {
    const sink_context *context = s->context;
    if (UNLIKELY(context->observed && atomic_load_explicit(context->observed, memory_order_relaxed)))
        context->observe(context->context, s->settings->name, bytes, outcome, status);
}

/* letters.c. Settles the item with a dead letter. `headers` are those of the last response. `token` is the
 * OAuth 2 token that was sent, if any; like the sink's secrets, it is kept out of the letter. */
void letters_bury(sink *s, const plan_sink *settings, queue_item *item, letter_cause cause,
                  header_list headers, slice token);

/* The URL as a dead letter may show it. `target` may be empty. It lasts as long as `memory`. */
slice letters_shown_url(const plan_sink *settings, const http_url *url, slice target, arena *memory);
