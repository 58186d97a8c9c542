/* A sink's life, and the pump that starts its attempts. */
#include <stdlib.h>

#include "base/random.h"
#include "delivery/state.h"

void sink_note_change(sink *s, gate_change change) {
    logger *log = s->context->log;
    slice name = s->settings->name;
    if (change == GATE_BROKE) {
        log_limited(
            log, LOG_LEVEL_WARN, name,
            "sink %s: the breaker is open after %d outages in a row; events wait until a probe is answered",
            name.ptr, GATE_OUTAGES_TO_BREAK);
    } else if (change == GATE_RECOVERED) {
        log_limited(log, LOG_LEVEL_INFO, name, "sink %s: the breaker is closed; deliveries go on", name.ptr);
        clerk_hasten(&s->clerk);
    }
}

/* Each probe needs an event, and another than the last, though all may be in long waits. When outages
 * spend attempts, the user's waits stand instead. */
static void gather_for_probe(sink *s) {
    if (s->gate.broken && s->clerk.outage_waiters && !s->settings->retry.attempts_given)
        clerk_hasten(&s->clerk);
}

/* Returns when to look again, or GATE_SHUT if something else will say. */
static int64_t start_attempts(sink *s, int64_t now_ms) {
    while (!clerk_is_congested(&s->clerk)) {
        int64_t start_ms = gate_next_start_ms(&s->gate, now_ms);
        if (start_ms > now_ms) return s->window.count || s->gate.broken ? start_ms : GATE_SHUT;
        gather_for_probe(s);

        window_lane *lane = window_next(&s->window);
        if (!lane) break;
        bool may_grow = !s->hurried && !s->gate.broken && window_has_room(&s->window);
        if (may_grow && lane->due.key > now_ms) return lane->due.key;
        if (!attempt_begin(s, lane)) {
            /* Burying events and running `encode` take time, and no limit on requests bounds them. */
            loop_yield(s->context->loop, &s->pump);
            break;
        }
    }
    return GATE_SHUT;
}

static void send_what_is_due(sink *s) {
    int64_t now_ms = sink_now_ms(s);
    int64_t wake_ms = start_attempts(s, now_ms);
    bool held = s->gate.held_until_ms > now_ms;
    if (held) wake_ms = MIN(wake_ms, s->gate.held_until_ms);
    if (wake_ms == GATE_SHUT)
        timer_stop(s->context->loop, &s->wake);
    else
        timer_start(s->context->loop, &s->wake, wake_ms - now_ms);

    sink_state state = held ? SINK_HELD : SINK_FLOWING;
    atomic_store_explicit(&s->report->state, s->gate.broken ? SINK_BREAKER_OPEN : state,
                          memory_order_relaxed);
}

static void finish(sink *s) {
    loop *l = s->context->loop;
    loop_defer(l, s->stopped);
    loop_cancel(&s->pump);
    timer_stop(l, &s->wake);
    supply_stop(s);
    attempt_free_spares(s);
    clerk_free(&s->clerk);
    window_free(&s->window);
    shared_token_release(s->token);
    arena_free(&s->scratch);
    buffer_free(&s->text);
    s->report->state = SINK_FLOWING;
    plan_release(s->settings->plan);
    free(s);
}

static void wind_down(sink *s) {
    clerk_release(&s->clerk, window_take(&s->window, NULL, NULL));
    if (s->fetching || clerk_is_releasing(&s->clerk)) return;
    if (s->recalled) {
        loop_defer(s->context->loop, s->recalled);
        s->recalled = NULL;
        sink_wake(s);
    }
    if (s->stopped && !s->attempts.first && clerk_is_empty(&s->clerk)) finish(s);
}

static void pump(task *t) {
    sink *s = CONTAINER_OF(t, sink, pump);
    bool winding_down = s->recalled || s->stopped;
    if (!winding_down) send_what_is_due(s);
    supply_run(s);
    if (winding_down) wind_down(s);
}

static void on_wake(timer *t) {
    sink_wake(CONTAINER_OF(t, sink, wake));
}

static void adopt(sink *s, const plan_sink *settings) {
    plan_hold(settings->plan);
    s->settings = settings;
    window_configure(&s->window, settings);
    gate_limits limits = {MAX(settings->concurrency, 1), settings->rate, settings->breaker};
    sink_note_change(s, gate_configure(&s->gate, limits, sink_now_ms(s)));
    sink_wake(s);
}

sink *sink_create(const sink_context *context, const plan_sink *settings, sink_report *report, error *err) {
    sink *s = malloc(sizeof *s);
    if (!s) {
        error_no_memory(err);
        return NULL;
    }
    *s = (sink){.context = context,
                .report = report,
                .random = loop_clock(context->loop) ? 0 : random_seed(), /* A test can be repeated. */
                .pump.run = pump,
                .wake.fire = on_wake};
    clerk_init(&s->clerk, context, settings->destination, report, &s->pump);
    supply_init(s);
    adopt(s, settings);
    return s;
}

static bool same_receiver(const plan_sink *a, const plan_sink *b) {
    if (a->host != b->host || a->url_count != b->url_count) return false;
    for (size_t i = 0; i < a->url_count; i++) {
        if (!slice_equal(a->urls[i].text, b->urls[i].text)) return false;
    }
    return true;
}

void sink_update(sink *s, const plan_sink *settings) {
    const plan_sink *old = s->settings;
    queue_item *unsent = window_take(&s->window, NULL, NULL);
    s->generation++;
    adopt(s, settings);
    clerk_postpone(&s->clerk, window_add(&s->window, unsent, sink_now_ms(s)));

    if (!shared_token_options_match(old->oauth2, settings->oauth2)) {
        shared_token_release(s->token);
        s->token = NULL;
    }
    if (!same_receiver(old, settings)) {
        if (s->gate.broken)
            log_write(s->context->log, LOG_LEVEL_INFO,
                      "sink %s: the breaker is closed, since its URL changed", settings->name.ptr);
        gate_forget(&s->gate);
        s->urls_down = 0;
        clerk_hasten(&s->clerk);
    }
    plan_release(old->plan);
}

void sink_recall(sink *s, task *done) {
    s->recalled = done;
    s->generation++;
    sink_wake(s);
}

void sink_hurry(sink *s) {
    s->hurried = true;
    sink_wake(s);
}

void sink_stop(sink *s, task *done) {
    s->stopped = done;
    s->generation++;
    sink_wake(s);
}

void sink_abort(sink *s) {
    attempt_abort_all(s);
    clerk_abandon(&s->clerk);
    sink_wake(s);
}
