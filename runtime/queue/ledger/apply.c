/* Making a commit's transactions take effect. */
#include "queue/ledger/internal.h"

static void append_row(ledger *l, account *a, const queue_entry *entry) {
    /* The plain entries before it get their ids first, to keep the order of the commit. */
    if (entry->delay_ms <= 0) line_seal(l, a);
    stored_row row = rows_describe(l, a, entry);
    stored_row older;
    bool behind = entry->key.len && STORE(l, row_with_key, a->number, entry->key, false, &older);
    row.kind = behind ? ROW_BEHIND : ROW_ENTRY;
    rows_insert(l, a, &row, entry->body);
}

void ledger_append(ledger *l, account *a, const queue_entry *entry) {
    account_touch(l, a);
    if (UNLIKELY(l->store->failed)) return;
    if (entry->part) {
        groups_add_part(l, a, entry);
        return;
    }
    a->counts.backlog++;
    a->counts.bytes += entry->body.len;
    if (entry->key.len || entry->blob.len || entry->delay_ms > 0)
        append_row(l, a, entry);
    else
        line_gather(l, a, entry->body);
}

static account *note_settled(ledger *l, ticket *t) {
    account *a = ticket_account(t);
    account_touch(l, a);
    a->leaving++;
    ticket_list_add(&l->settled, t);
    if (t->run) line_settle(l, t);
    return a;
}

void ledger_settle(ledger *l, ticket *t) {
    account *a = note_settled(l, t);
    if (t->run) {
        if (UNLIKELY(t->end == END_DAMAGED)) account_set_aside(l, a, t->item.entry.body);
        account_count_end(a, t->end, t->bytes);
        return;
    }
    stored_row row;
    if (rows_get(l, t->id, &row)) rows_remove(l, a, &row, t->end);
}

/* A member leaves its run for a row with the same id. */
static void retry(ledger *l, ticket *t, const queue_settlement *s) {
    account *a = note_settled(l, t);
    stored_row row = {.id = t->id, .bytes = t->bytes};
    if (t->run) {
        row.committed_ms = t->run->committed_ms;
        row.since_ms = t->run->since_ms;
    } else if (!rows_get(l, t->id, &row)) {
        return;
    }
    /* Its closing was undone by a failed save, after it was fetched. */
    if (row.kind == ROW_OPEN_GROUP) groups_close(l, a, &row);
    row.outage = s->outage ? t->outage : 0;
    row.due_ms = time_after(l->now_ms, s->delay_ms);
    row.attempts = s->attempts;
    row.tries = s->tries;
    row.reason = s->reason;
    if (t->run)
        rows_insert(l, a, &row, t->item.entry.body);
    else
        rows_update(l, a, &row);
}

/* What is released goes back just before the callback. */
static void apply_settlement(ledger *l, const queue_settlement *s) {
    if (s->verdict == QUEUE_RELEASE) return;
    ticket *t = ticket_of(s->item);
    t->settler = BY_COMMIT;
    t->end = (uint8_t)end_of(s->verdict);
    if (s->verdict == QUEUE_RETRY)
        retry(l, t, s);
    else
        ledger_settle(l, t);
}

static void apply_transaction(ledger *l, const queue_transaction *t) {
    for (const queue_settlement *s = t->settlements; s; s = s->next)
        apply_settlement(l, s);
    for (const queue_entry *entry = t->appends; entry; entry = entry->next) {
        account *a = account_of(entry->destination);
        if (admission_drops(a, entry) && !admission_fits(a, entry, a->counts.bytes)) {
            account_touch(l, a);
            a->counts.dropped += a->touched;
        } else {
            ledger_append(l, a, entry);
        }
    }
    for (const queue_letter *letter = t->letters; letter; letter = letter->next)
        letters_add(l, letter, l->now_ms);
    if (!t->mark.len) return;
    STORE(l, put_mark, t->mark, time_after(l->now_ms, t->mark_ms));
    l->new_marks++;
}

static queue_outcome weigh(ledger *l, queue_transaction *t, bool among_others, bool settling_only) {
    if (settling_only && !t->settlements && (t->appends || t->letters || t->mark.len))
        return QUEUE_UNAVAILABLE;
    return admission_weigh(l, t, among_others);
}

static void apply_all_or_none(ledger *l, queue_commit *commit, bool settling_only) {
    bool refused = false;
    admission_begin(l);
    for (queue_transaction *t = commit->transactions; t; t = t->next) {
        t->outcome = weigh(l, t, true, settling_only);
        refused |= t->outcome != QUEUE_STORED && t->outcome != QUEUE_DUPLICATE;
    }
    for (queue_transaction *t = commit->transactions; t; t = t->next) {
        /* The duplicate of an aborted transaction has no stored original, and must be sent again too. */
        bool repeats = t->outcome == QUEUE_DUPLICATE && map_find(&l->trial_marks, t->mark);
        if (refused && (t->outcome == QUEUE_STORED || repeats)) t->outcome = QUEUE_ABORTED;
        if (t->outcome == QUEUE_STORED) apply_transaction(l, t);
    }
    admission_begin(l);
}

void ledger_apply(ledger *l, queue_commit *commit, bool settling_only) {
    if (commit->atomic) {
        apply_all_or_none(l, commit, settling_only);
        return;
    }
    for (queue_transaction *t = commit->transactions; t; t = t->next) {
        admission_begin(l);
        t->outcome = weigh(l, t, false, settling_only);
        if (t->outcome == QUEUE_STORED) apply_transaction(l, t);
    }
}
