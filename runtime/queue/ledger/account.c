/* A destination's number, counts and rules. */
#include "base/buffer.h"
#include "queue/ledger/internal.h"

static bool give_number(ledger *l, account *a) {
    if (l->account_count == MOST_DESTINATIONS && !l->store->failed) {
        l->store->failed = true;
        error_format(&l->store->err, ERROR_TOO_LARGE, "a queue cannot know more than %d destinations",
                     MOST_DESTINATIONS);
    }
    if (l->account_count == MOST_DESTINATIONS ||
        !array_reserve(&l->accounts, &l->account_capacity, l->account_count + 1, sizeof(account *))) {
        store_fail_for_memory(l->store);
        return false;
    }
    l->accounts[l->account_count++] = a;
    a->number = (int64_t)l->account_count;
    return true;
}

void account_enlist(ledger *l, account *a) {
    if (!a->number && !give_number(l, a)) return;
    a->new_due_ms[0] = a->new_due_ms[1] = QUEUE_NEVER;
    a->touched = true;
    a->next_touched = l->touched;
    l->touched = a;
}

bool ledger_restore(ledger *l, slice name, const tally *counts, const rules *said) {
    queue_destination *destination = queue_destination_named(&l->queue, name);
    if (!destination) {
        store_fail_for_memory(l->store);
        return false;
    }
    account *a = account_of(destination);
    if (a->number || !give_number(l, a)) return false;
    a->counts = a->saved_counts = *counts;
    a->said = a->in_force = *said;
    a->unread = true;
    a->read_up_to = id_make(a->number, 0);
    return true;
}

int64_t account_new_ids(account *a, size_t count) {
    int64_t first = id_make(a->number, a->counts.last_sequence + 1);
    a->counts.last_sequence += (int64_t)count;
    return first;
}

account *account_numbered(ledger *l, int64_t number) {
    if (number >= 1 && (uint64_t)number <= l->account_count) return l->accounts[number - 1];
    l->store->failed = true;
    error_format(&l->store->err, ERROR_INVALID, "the queue is damaged: a record names no known destination");
    return NULL;
}

/* Damage can make the records disagree with the counts, which must not wrap round then. */
void account_count_end(account *a, ticket_end end, uint64_t bytes) {
    a->counts.backlog -= MIN(a->counts.backlog, 1);
    a->counts.bytes -= MIN(a->counts.bytes, bytes);
    a->counts.delivered += end == END_DELIVERED;
    a->counts.dropped += end == END_DROPPED;
}

void account_set_aside(ledger *l, account *a, slice body) {
    if (l->store->failed) return;
    account_touch(l, a);
    a->counts.damaged++;
    STORE(l, set_aside, a->number, l->now_ms, body);
    slice name = a->destination.name.key;
    log_limited(l->queue.log, LOG_LEVEL_ERROR, name,
                "a stored event for \"%s\" is damaged, and was set aside in the table \"damaged\"", name.ptr);
}

/* ---- Rules ---- */

static bool rules_agree(const rules *a, const rules *b) {
    return a->max_bytes == b->max_bytes && a->max_open == b->max_open &&
           a->drop_when_full == b->drop_when_full && a->declared == b->declared && a->paused == b->paused &&
           a->hastenings == b->hastenings;
}

/* Under the lock. */
static void change_rules(ledger *l, account *a, rules wanted) {
    if (rules_agree(&a->said, &wanted)) return;
    wanted.held_since_ms = clock_now_ms(l->queue.clock);
    wanted.held_ms = rules_held_ms(&a->said, wanted.held_since_ms);
    a->said = wanted;
    a->said_changed = l->said_changed = true;
    account_look_again(l, a);
}

void account_look_again(ledger *l, account *a) {
    ledger_lock(l);
    a->rows_due_ms[0] = a->rows_due_ms[1] = 0;
    ledger_unlock(l);
    queue_destination_stir(&a->destination);
}

void accounts_adopt_rules(ledger *l) {
    l->said_changed = false;
    for (queue_destination *destination = l->queue.newest; destination; destination = destination->older) {
        account *a = account_of(destination);
        if (!a->said_changed) continue;
        a->said_changed = false;
        a->in_force = a->said;
        account_touch(l, a);
    }
}

void account_set_paused(ledger *l, account *a, bool paused) {
    ledger_lock(l);
    rules wanted = a->said;
    wanted.paused = paused;
    change_rules(l, a, wanted);
    ledger_unlock(l);
}

/* No row is rewritten, so this costs the same for any backlog. */
void ledger_hasten(queue *q, queue_destination *destination) {
    ledger *l = ledger_of(q);
    account *a = account_of(destination);
    ledger_lock(l);
    rules wanted = a->said;
    wanted.hastenings++;
    change_rules(l, a, wanted);
    ledger_unlock(l);
}

bool ledger_declare(queue *q, const queue_settings *settings, size_t count, error *err) {
    if (count > MOST_DESTINATIONS)
        return error_set(err, ERROR_TOO_LARGE, "a queue cannot have more than %d destinations",
                         MOST_DESTINATIONS);
    ledger *l = ledger_of(q);
    ledger_lock(l);
    for (queue_destination *destination = q->newest; destination; destination = destination->older)
        account_of(destination)->listed = false;
    for (size_t i = 0; i < count; i++) {
        account *a = account_of(settings[i].destination);
        rules wanted = a->said;
        wanted.max_bytes = settings[i].max_bytes;
        wanted.max_open = settings[i].max_open;
        wanted.drop_when_full = settings[i].drop_when_full;
        wanted.declared = a->listed = true;
        change_rules(l, a, wanted);
    }
    for (queue_destination *destination = q->newest; destination; destination = destination->older) {
        account *a = account_of(destination);
        rules wanted = a->said;
        wanted.declared = a->listed;
        change_rules(l, a, wanted);
    }
    ledger_unlock(l);
    return true;
}
