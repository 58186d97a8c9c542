/* One attempt, from taking its events to hearing the answer. Attempts are used again, with their memory. */
#include <stdlib.h>

#include "delivery/state.h"

enum {
    LARGEST_KEPT_BUFFER = 256 * 1024,
    /* Of a response that is read only for a dead letter or `on_failure`. */
    PLAIN_RESPONSE_BYTES = 1 << 20,
};

static http_client *client_of(const attempt *a) {
    return a->settings->host ? a->sink->context->host_client : a->sink->context->client;
}

static void retire(attempt *a) {
    sink *s = a->sink;
    shared_token_release(a->token);
    plan_release(a->settings->plan);
    arena_reset(&a->memory);
    buffer_recycle(&a->target, LARGEST_KEPT_BUFFER);
    buffer_recycle(&a->lines, LARGEST_KEPT_BUFFER);
    buffer_recycle(&a->body, LARGEST_KEPT_BUFFER);
    list_remove(&s->attempts, &a->link);
    list_insert(&s->spare_attempts, s->spare_attempts.first, &a->link);
}

static void on_resume(task *t);

static void yield(attempt *a) {
    a->resume.run = on_resume;
    loop_yield_in(a->sink->context->loop, &a->sink->yielded_attempts, &a->resume);
}

/* Keys wait for their own URL, so one that is down draws outages in a row while the others are well. Those
 * count against the sink only when no URL is left that might answer. */
static gate_news news_of_sink(const attempt *a, gate_news news) {
    enum { BITS = 64 };
    const plan_sink *settings = a->settings;
    sink *s = a->sink;
    if (news == GATE_ANSWERED) s->urls_down = 0;
    if (news != GATE_OUTAGE || !settings->affinity.count || settings->url_count < 2) return news;
    s->urls_down |= UINT64_C(1) << (size_t)(a->url - settings->urls) % BITS;
    uint64_t all = UINT64_MAX >> (BITS - MIN(settings->url_count, (size_t)BITS));
    return (s->urls_down & all) == all ? GATE_OUTAGE : GATE_NO_NEWS;
}

/* Its items are settled by now, or undecided. */
static void end(attempt *a, gate_news news) {
    sink *s = a->sink;
    if (a->undecided.first) {
        a->news = news;
        yield(a);
        return;
    }
    atomic_fetch_sub_explicit(&s->report->in_flight, a->count, memory_order_relaxed);
    sink_note_change(s, gate_leave(&s->gate, a->ticket, news_of_sink(a, news), sink_now_ms(s)));
    retire(a);
    sink_wake(s);
}

static void end_without_response(attempt *a, const error *err) {
    answer_fail_all(a, VERDICT_OUTAGE, err);
    end(a, GATE_OUTAGE);
}

static void end_with(attempt *a, const http_response *response) {
    answer_read(a, response);
    end(a, verdict_of_status(response->status) == VERDICT_OUTAGE ? GATE_OUTAGE : GATE_ANSWERED);
}

static void on_resume(task *t) {
    attempt *a = CONTAINER_OF(t, attempt, resume);
    if (a->undecided.first) {
        outcome_decide_more(a);
        end(a, a->news);
    } else {
        end_with(a, &a->answer);
    }
}

static bool keep_answer(attempt *a, const http_response *response) {
    a->answer = *response;
    a->answer.body = arena_copy(&a->memory, response->body);
    return a->answer.body.ptr && header_list_keep(&a->answer.headers, &a->memory);
}

static void take_answer(attempt *a, const http_response *response) {
    const sink_hooks *hooks = &a->settings->hooks;
    a->may_yield = (hooks->decode || hooks->on_failure) && keep_answer(a, response);
    if (a->may_yield && hooks->decode && loop_overdue(a->sink->context->loop))
        yield(a);
    else
        end_with(a, a->may_yield ? &a->answer : response);
}

static void authorize(attempt *a);

static void on_answer(http_call *call, const http_response *response, const error *err) {
    attempt *a = CONTAINER_OF(call, attempt, call);
    histogram_add(&a->sink->report->request_time, clock_steady_ns() - a->began_ns, 1);
    if (!response) {
        end_without_response(a, err);
    } else if (response->status == 401 && a->token && !a->token_renewed) {
        a->token_renewed = true;
        oauth2_invalidate(a->token->source, a->authorization);
        authorize(a);
    } else {
        take_answer(a, response);
    }
}

static size_t largest_response(const plan_sink *settings) {
    bool read_whole =
        settings->batch.count || settings->hooks.decode || settings->replies != PLAN_REPLIES_IGNORED;
    return read_whole ? settings->plan->limits.body : PLAIN_RESPONSE_BYTES;
}

static void call(attempt *a, slice authorization) {
    const plan_sink *settings = a->settings;
    error err;
    a->authorization = authorization.len ? arena_copy(&a->memory, authorization) : authorization;
    if ((a->authorization.len != authorization.len && !error_no_memory(&err)) || !request_finish(a, &err)) {
        end_without_response(a, &err);
        return;
    }
    a->call = (http_call){
        .label = settings->name,
        .method = settings->method,
        .url = a->url,
        .target = buffer_slice(&a->target),
        .header_lines = buffer_slice(&a->lines),
        .body = &a->payload,
        .body_count = 1,
        .timeout_ms = settings->timeout_ms,
        .tls = settings->tls,
        .max_body = largest_response(settings),
        .truncate = true,
        .done = on_answer,
    };
    counter_add(&a->sink->report->requests, 1);
    a->began_ns = clock_steady_ns();
    http_call_start(client_of(a), &a->call);
}

static void on_token(oauth2_waiter *waiter, slice authorization, const error *err) {
    attempt *a = CONTAINER_OF(waiter, attempt, waiter);
    if (err)
        end_without_response(a, err);
    else
        call(a, authorization);
}

static void authorize(attempt *a) {
    slice authorization = a->token ? oauth2_authorization(a->token->source) : (slice){0};
    if (!a->token || authorization.len) {
        call(a, authorization);
        return;
    }
    a->waiter = (oauth2_waiter){.done = on_token};
    oauth2_wait(a->token->source, &a->waiter);
}

static bool hold_token(attempt *a, error *err) {
    sink *s = a->sink;
    if (!a->settings->oauth2) return true;
    if (!s->token) s->token = shared_token_create(s->context, a->settings->oauth2, err);
    if (s->token) a->token = shared_token_hold(s->token);
    return s->token != NULL;
}

static attempt *prepare(sink *s) {
    list_link *spare = list_shift(&s->spare_attempts);
    attempt *a = spare ? CONTAINER_OF(spare, attempt, link) : calloc(1, sizeof *a);
    if (!a) return NULL;
    plan_hold(s->settings->plan);
    a->sink = s;
    a->settings = s->settings;
    a->generation = s->generation;
    a->ticket = (gate_ticket){.era = s->gate.era};
    a->count = 0;
    a->token = NULL;
    a->token_renewed = a->may_yield = false;
    list_append(&s->attempts, &a->link);
    return a;
}

/* A probe carries one event, so that none can keep the breaker open for the others. */
static bool fill(attempt *a, window_lane *lane) {
    size_t most = a->sink->gate.broken ? 1 : MIN(MAX(a->settings->batch.count, 1), lane->count);
    a->items = arena_alloc(&a->memory, most * sizeof(queue_item *));
    a->records = arena_alloc(&a->memory, most * sizeof *a->records);
    if (!a->items || !a->records) return false;
    request_fill(a, lane, most);
    return true;
}

/* What cannot be built is the fault of some event, unless it may work later. */
static void fail_unsent(attempt *a, const error *err) {
    if (err->kind == ERROR_NO_MEMORY || err->kind == ERROR_UNAVAILABLE)
        answer_fail_all(a, VERDICT_RETRY, err);
    else if (a->count > 1)
        attempt_halve(a);
    else
        answer_fail_all(a, VERDICT_DEAD, err);
}

bool attempt_begin(sink *s, window_lane *lane) {
    attempt *a = prepare(s);
    if (!a || !fill(a, lane)) clerk_postpone(&s->clerk, window_shift(&s->window, lane));
    window_rest(&s->window, lane, sink_now_ms(s));
    if (!a) return false;

    error err;
    if (!a->count || !request_build(a, &err)) {
        if (a->count) fail_unsent(a, &err);
        retire(a);
        return false;
    }
    a->may_yield = true;
    a->ticket = gate_enter(&s->gate, sink_now_ms(s));
    atomic_fetch_add_explicit(&s->report->in_flight, a->count, memory_order_relaxed);
    if (hold_token(a, &err))
        authorize(a);
    else
        end_without_response(a, &err);
    return true;
}

static queue_item *link_items(queue_item *const *items, size_t count) {
    for (size_t i = 0; i < count; i++)
        items[i]->next = i + 1 < count ? items[i + 1] : NULL;
    return items[0];
}

void attempt_resend(attempt *a, queue_item *items) {
    sink *s = a->sink;
    if (a->generation != s->generation)
        clerk_release(&s->clerk, items);
    else if (!window_add_sealed(&s->window, items))
        clerk_postpone(&s->clerk, items);
}

void attempt_halve(attempt *a) {
    size_t half = (a->count + 1) / 2;
    attempt_resend(a, link_items(a->items, half));
    attempt_resend(a, link_items(a->items + half, a->count - half));
}

void attempt_abort_all(sink *s) {
    list_each (link, &s->attempts) {
        attempt *a = CONTAINER_OF(link, attempt, link);
        oauth2_cancel(&a->waiter);
        http_call_cancel(client_of(a), &a->call);
        loop_cancel(&a->resume);
        if (a->undecided.first)
            outcome_release_undecided(a);
        else
            clerk_release(&s->clerk, link_items(a->items, a->count));
        end(a, GATE_NO_NEWS);
    }
}

void attempt_free_spares(sink *s) {
    loop_cancel(&s->yielded_attempts.turn);
    while (s->spare_attempts.first) {
        attempt *a = CONTAINER_OF(list_shift(&s->spare_attempts), attempt, link);
        arena_free(&a->memory);
        buffer_free(&a->target);
        buffer_free(&a->lines);
        buffer_free(&a->body);
        free(a);
    }
}
