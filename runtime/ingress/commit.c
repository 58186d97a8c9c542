/* Decides which of a request's events may commit, commits them together, and settles each one's fate. */
#include <stdio.h>

#include "ingress/intake.h"
#include "ingress/negotiation.h"

enum { RETRY_AFTER_MS = 1000 };

static void refuse_unacceptable_replies(intake *it) {
    if (it->mode == EVENT_BATCH || it->members[0].outbox.reply_count < 2) return;
    if (request_accepts(it->request.headers, SLICE(MEDIA_BATCH))) return;
    member_fail(it->members, FATE_REJECTED, 406,
                "the event has several replies, but Accept rules out " MEDIA_BATCH);
}

static void fail_the_rest(intake *it) {
    if (!it->atomic || !intake_failure_status(it)) return;
    for (size_t i = 0; i < it->count; i++) {
        member *m = &it->members[i];
        if (member_failed(m)) continue;
        member_fail(m, FATE_REJECTED, 424, "another event of the batch failed");
        m->bystander = true;
    }
}

/* Marks are stored, so their form is fixed: the start of the SHA-256 of the path, the source and the id,
 * with the lengths of the first two in front. */
static void add_mark(intake *it, member *m) {
    char lengths[48];
    snprintf(lengths, sizeof lengths, "%zu,%zu,", it->request.path.len, m->event->source.len);
    const slice parts[] = {slice_of(lengths), it->request.path, m->event->source, m->event->id};
    digest sum;
    if (!digest_sha256(parts, COUNT_OF(parts), &sum)) {
        member_fail(m, FATE_UNAVAILABLE, 503, "out of memory");
        return;
    }
    memcpy(m->mark, sum.bytes, MARK_SIZE);
    m->outbox.transaction.mark = (slice){m->mark, MARK_SIZE};
    m->outbox.transaction.mark_ms = it->plan->dedupe_ms;
}

static bool has_anything_to_store(const member *m) {
    const queue_transaction *t = &m->outbox.transaction;
    return t->appends || t->letters || t->mark.len;
}

static void refuse(intake *it, member *m) {
    error why;
    int status = refusal_explain(it->ingress->options.queue, &m->outbox.transaction, &why);
    const char *reason = arena_copy(&it->memory, slice_of(why.message)).ptr;
    if (status != 413) m->retry_after_ms = RETRY_AFTER_MS;
    event_fate fate = status == 429 ? FATE_FULL : status == 413 ? FATE_REJECTED : FATE_UNAVAILABLE;
    member_fail(m, fate, status, reason ? reason : "the event was not stored");
}

static void take_outcome(intake *it, member *m) {
    queue_outcome outcome = m->outbox.transaction.outcome;
    if (outcome == QUEUE_DUPLICATE) {
        m->fate = FATE_DUPLICATE;
        outbox_clear(&m->outbox);
    } else if (outcome != QUEUE_STORED && outcome != QUEUE_ABORTED) {
        refuse(it, m);
    }
}

void member_observe(const member *m) {
    const intake *it = m->intake;
    const ingress_options *options = &it->ingress->options;
    bool own_words = member_failed(m) && m->job.status >= 400 && m->job.detail;
    event_outcome outcome = {.event = m->event,
                             .path = it->request.path,
                             .fate = m->fate,
                             .status = m->status,
                             .detail = own_words ? m->job.detail : m->reason,
                             .drop_reason = m->fate == FATE_DROPPED ? m->job.detail : NULL,
                             .outputs = &m->outbox};
    options->observe(options->context, &outcome);
}

static void conclude(intake *it) {
    const ingress_options *options = &it->ingress->options;
    bool observed = *options->observed;
    uint64_t fates[FATE_COUNT] = {0}, replies = 0;
    for (size_t i = 0; i < it->count; i++) {
        member *m = &it->members[i];
        if (m->outbox.replies) m->status = 200;
        replies += m->outbox.reply_count;
        fates[m->fate]++;
        if (observed) member_observe(m);
    }
    for (size_t fate = 0; fate < FATE_COUNT; fate++)
        counter_add(&options->report->events[fate], fates[fate]);
    counter_add(&options->report->replies, replies);
    if (it->webhook && it->webhook->has_respond)
        webhook_respond(it);
    else
        intake_answer(it);
    intake_end(it);
}

static void on_committed(queue_commit *commit) {
    intake *it = CONTAINER_OF(commit, intake, commit);
    histogram_add(&it->ingress->options.report->commit_time, clock_steady_ns() - it->commit_began_ns, 1);
    for (size_t i = 0; i < it->count; i++) {
        if (has_anything_to_store(&it->members[i])) take_outcome(it, &it->members[i]);
    }
    fail_the_rest(it);
    conclude(it);
}

void intake_commit(intake *it) {
    refuse_unacceptable_replies(it);
    for (size_t i = 0; it->plan->dedupe_ms && i < it->count; i++) {
        member *m = &it->members[i];
        if (!member_failed(m) && !m->outbox.replies) add_mark(it, m);
    }
    fail_the_rest(it);

    queue_transaction **next = &it->commit.transactions;
    for (size_t i = 0; i < it->count; i++) {
        if (!has_anything_to_store(&it->members[i])) continue;
        *next = &it->members[i].outbox.transaction;
        next = &(*next)->next;
    }
    if (!it->commit.transactions) {
        conclude(it);
        return;
    }
    it->commit.atomic = it->atomic;
    it->commit.loop = it->ingress->options.loop;
    it->commit.done = on_committed;
    it->commit_began_ns = clock_steady_ns();
    queue_commit_start(it->ingress->options.queue, &it->commit);
}
