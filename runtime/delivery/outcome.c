/* What becomes of one event: it is delivered, waits for another attempt, is dropped, or is dead. */
#include <stdio.h>

#include "base/random.h"
#include "base/units.h"
#include "base/utf8.h"
#include "delivery/affinity.h"
#include "delivery/state.h"

void outcome_delivered(attempt *a, size_t index, int status) {
    outcome_observe(a->sink, a->records[index], "delivered", status);
    clerk_settle(&a->sink->clerk, a->items[index], QUEUE_DELIVERED);
}

/* ---- Expiry ---- */

static int64_t end_of_wait_ms(const plan_sink *settings, const queue_item *item) {
    int64_t end_ms;
    bool never = settings->retry.expire_ms <= 0 ||
                 __builtin_add_overflow(item->since_ms, settings->retry.expire_ms, &end_ms);
    return never ? INT64_MAX : end_ms;
}

/* A forwarded dead letter outlives its `expirytime`, which may be the very reason that it is one. */
int64_t outcome_deadline_ms(const plan_sink *settings, const queue_item *item, const record *r) {
    int64_t end_ms = end_of_wait_ms(settings, item);
    return r && r->expires && !r->route.origin.len ? MIN(end_ms, r->expiry_ms) : end_ms;
}

int64_t outcome_item_deadline_ms(const plan_sink *settings, const queue_item *item) {
    record r;
    error ignored;
    return outcome_deadline_ms(settings, item, record_open(item->entry.body, &r, &ignored) ? &r : NULL);
}

/* Where the event was bound, for the letter of one that is not in an attempt. It is in the sink's scratch. */
static slice intended_url(sink *s, const queue_item *item) {
    const plan_sink *settings = s->settings;
    const http_url *url = settings->urls;
    record r;
    error ignored;
    bool opened = record_open(item->entry.body, &r, &ignored);
    size_t index = opened ? affinity_of(settings, &r, &s->scratch, &s->text) : AFFINITY_NONE;
    if (index != AFFINITY_NONE) url += index;
    buffer_clear(&s->text);
    if (opened) url_join(url, r.route.address, (slice){0}, &s->text, &ignored);
    return letters_shown_url(settings, url, buffer_slice(&s->text), &s->scratch);
}

static void bury_unsent(sink *s, queue_item *item, int status, const error *why) {
    slice name = s->settings->name;
    log_limited(s->context->log, LOG_LEVEL_WARN, name, "sink %s: an event is dead-lettered unsent: %s",
                name.ptr, why->message);
    letter_cause cause = {.url = intended_url(s, item),
                          .status = status,
                          .detail = slice_of(why->message),
                          .attempts = item->tries};
    letters_bury(s, s->settings, item, cause, (header_list){0}, (slice){0});
}

void outcome_expired(sink *s, queue_item *item) {
    error why;
    if (end_of_wait_ms(s->settings, item) > outcome_item_deadline_ms(s->settings, item))
        error_format(&why, ERROR_UNAVAILABLE, "its expirytime has passed");
    else
        error_format(&why, ERROR_UNAVAILABLE, "it expired after %s",
                     units_duration(s->settings->retry.expire_ms).text);

    bool failing = s->last_cause[0] && (item->tries || sink_is_stalled(s));
    if (failing) error_format(&why, why.kind, "%s; the sink's last failure: %s", why.message, s->last_cause);
    bury_unsent(s, item, failing ? s->last_status : 0, &why);
}

void outcome_unreadable(sink *s, queue_item *item, const error *why) {
    if (why->kind == ERROR_NO_MEMORY) {
        clerk_postpone(&s->clerk, item);
        return;
    }
    error err = *why;
    error_prefix(&err, "the stored event cannot be read");
    bury_unsent(s, item, 0, &err);
}

/* ---- Failed attempts ---- */

void outcome_report(attempt *a, size_t count, const delivery_failure *failure) {
    sink *s = a->sink;
    slice name = a->settings->name;
    log_limited(s->context->log, LOG_LEVEL_WARN, name, "sink %s: an attempt failed for %zu event%s: %s",
                name.ptr, count, count == 1 ? "" : "s", failure->cause);
    if (failure->verdict != VERDICT_DEAD) {
        s->last_status = failure->response.status;
        utf8_copy(s->last_cause, sizeof s->last_cause, slice_of(failure->cause));
    }
    sink_report_error(s->report, loop_wall_ms(s->context->loop), failure->cause);
}

void sink_report_error(sink_report *report, int64_t now_ms, const char *cause) {
    pthread_mutex_lock(&report->lock);
    utf8_copy(report->last_error, sizeof report->last_error, slice_of(cause));
    report->last_error_ms = now_ms;
    pthread_mutex_unlock(&report->lock);
}

static bool is_forwarded_letter(slice bytes) {
    record r;
    error ignored;
    return record_open(bytes, &r, &ignored) && r.route.origin.len;
}

/* Another sink's dead letter is not this sink's to drop: it goes back to the local store. */
static hook_decision ask_hook(attempt *a, size_t index, const delivery_failure *failure) {
    const plan_sink *settings = a->settings;
    if (!settings->hooks.on_failure) return (hook_decision){HOOK_DEFAULT};
    hook_decision decision = settings->hooks.on_failure(settings, a->records[index], &failure->response,
                                                        a->items[index]->tries + 1, &a->memory);
    if (decision.action == HOOK_DROP && is_forwarded_letter(a->records[index]))
        return (hook_decision){HOOK_DEAD};
    return decision;
}

static retry_decision decide(attempt *a, const queue_item *item, const delivery_failure *failure,
                             const hook_decision *hook) {
    sink *s = a->sink;
    int64_t now_ms = loop_wall_ms(s->context->loop);
    retry_failure facts = {
        .verdict = hook->action == HOOK_DEAD ? VERDICT_DEAD : failure->verdict,
        .attempts = item->attempts,
        .tries = item->tries,
        .asked_ms = failure->asked_ms,
        .ordered_ms = hook->action == HOOK_RETRY ? hook->after_ms : -1,
        .left_ms = MAX(outcome_item_deadline_ms(a->settings, item), now_ms) - now_ms,
        .jitter = random_fraction(&s->random),
    };
    if (hook->action == HOOK_RETRY && facts.verdict == VERDICT_DEAD) facts.verdict = VERDICT_RETRY;
    retry_decision decision = retry_decide(&a->settings->retry, &facts);
    /* The outage was that of a URL which the sink no longer has. */
    if (decision.outage && !gate_ticket_is_current(&s->gate, a->ticket)) decision.delay_ms = 0;
    return decision;
}

static void settle_failure(attempt *a, size_t index, const delivery_failure *failure) {
    sink *s = a->sink;
    queue_item *item = a->items[index];
    int status = failure->response.status;
    hook_decision hook = ask_hook(a, index, failure);
    if (hook.action == HOOK_DROP) {
        outcome_observe(s, a->records[index], "dropped", status);
        clerk_settle(&s->clerk, item, QUEUE_DROPPED);
        return;
    }
    retry_decision decision = decide(a, item, failure, &hook);
    if (decision.again) {
        counter_add(&s->report->retries, 1);
        outcome_observe(s, a->records[index], "retry", status);
        clerk_retry(&s->clerk, item, &decision, failure->cause);
        return;
    }
    slice name = a->settings->name;
    log_limited(s->context->log, LOG_LEVEL_WARN, name,
                "sink %s: an event is dead-lettered after %u attempt%s: %s", name.ptr, decision.tries,
                decision.tries == 1 ? "" : "s", failure->cause);
    letter_cause cause = {
        .url = letters_shown_url(a->settings, a->url, buffer_slice(&a->target), &s->scratch),
        .status = status,
        .detail = failure->detail,
        .attempts = decision.tries,
        .extensions = hook.action == HOOK_DEAD ? hook.extensions : (header_list){0},
    };
    slice token = a->authorization;
    slice_cut(&token, ' ');
    letters_bury(s, a->settings, item, cause, failure->response.headers, token);
}

typedef struct {
    list_link link;
    queue_item *item;
    slice record;
    delivery_failure failure;
} undecided;

/* But for the cause, the failure's texts are in the attempt's memory already. */
static bool leave_undecided(attempt *a, size_t index, const delivery_failure *failure) {
    undecided *u = arena_alloc(&a->memory, sizeof *u);
    slice cause = arena_copy(&a->memory, slice_of(failure->cause));
    if (!u || !cause.ptr) return false;
    *u = (undecided){.item = a->items[index], .record = a->records[index], .failure = *failure};
    u->failure.cause = cause.ptr;
    if (failure->response.error.ptr == failure->cause) u->failure.response.error = cause;
    if (failure->detail.ptr == failure->cause) u->failure.detail = cause;
    list_append(&a->undecided, &u->link);
    return true;
}

void outcome_failed(attempt *a, size_t index, const delivery_failure *failure) {
    bool must_wait = a->settings->hooks.on_failure && a->may_yield && loop_overdue(a->sink->context->loop);
    if (!must_wait || !leave_undecided(a, index, failure)) settle_failure(a, index, failure);
}

void outcome_decide_more(attempt *a) {
    do {
        const undecided *u = CONTAINER_OF(list_shift(&a->undecided), undecided, link);
        a->items[0] = u->item;
        a->records[0] = u->record;
        settle_failure(a, 0, &u->failure);
    } while (a->undecided.first && !loop_overdue(a->sink->context->loop));
}

void outcome_release_undecided(attempt *a) {
    while (a->undecided.first) {
        queue_item *item = CONTAINER_OF(list_shift(&a->undecided), undecided, link)->item;
        item->next = NULL;
        clerk_release(&a->sink->clerk, item);
    }
}
