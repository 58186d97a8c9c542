/* What the ledger's files share. All of it is for the writer, unless it says otherwise. */
#pragma once

#include "queue/ledger/ledger.h"

/* Calls a function of the ledger's store. */
#define STORE(l, function, ...) ((l)->store->table->function((l)->store, __VA_ARGS__))

/* An operator's step ends after this many entries or bytes. */
enum { STEP_COUNT = 512, STEP_BYTES = 1 << 20 };

static inline bool ledger_is_durable(const ledger *l) {
    return l->queue.traits.durable;
}

static inline int64_t time_after(int64_t ms, int64_t delay_ms) {
    return ms + MIN(MAX(delay_ms, 0), INT64_MAX / 4);
}

static inline ticket *ticket_of(queue_item *item) {
    return CONTAINER_OF(item, ticket, item);
}

static inline account *ticket_account(const ticket *t) {
    return account_of(t->item.entry.destination);
}

static inline ticket_end end_of(queue_verdict verdict) {
    if (verdict == QUEUE_DELIVERED) return END_DELIVERED;
    return verdict == QUEUE_DROPPED ? END_DROPPED : END_UNCOUNTED;
}

static inline void ticket_list_add(ticket_list *tickets, ticket *t) {
    t->next = NULL;
    *(tickets->last ? &tickets->last->next : &tickets->first) = t;
    tickets->last = t;
}

/* ---- account.c ---- */

static inline bool rules_hold(const rules *r) {
    return r->paused || !r->declared;
}

/* All the time spent paused or parked so far. */
static inline int64_t rules_held_ms(const rules *r, int64_t now_ms) {
    return r->held_ms + (rules_hold(r) ? MAX(now_ms - r->held_since_ms, 0) : 0);
}

/* What to store as `since_ms` for this time. */
static inline int64_t account_since(const ledger *l, const account *a, int64_t ms) {
    return ms - rules_held_ms(&a->in_force, l->now_ms);
}

void account_enlist(ledger *l, account *a);

/* Comes before any change to its counts or its records. */
static inline void account_touch(ledger *l, account *a) {
    if (!a->touched) account_enlist(l, a);
}

/* The first of `count` new ids. */
int64_t account_new_ids(account *a, size_t count);

/* NULL, and the store has failed, if there is none. */
account *account_numbered(ledger *l, int64_t number);

void account_count_end(account *a, ticket_end end, uint64_t bytes);
void account_set_aside(ledger *l, account *a, slice body);

/* These two are for any thread. */
void account_set_paused(ledger *l, account *a, bool paused);
void account_look_again(ledger *l, account *a);

/* Puts into force what was said since the last call. Under the lock. */
void accounts_adopt_rules(ledger *l);

/* ---- line.c: the runs of a destination ---- */

/* The body must last until the save. */
void line_gather(ledger *l, account *a, slice body);

/* Makes a run of what was gathered. */
void line_seal(ledger *l, account *a);

/* Marks a fetched member as gone. */
void line_settle(ledger *l, ticket *member);

/* Writes what became of the runs that lost members. */
void line_write_settled(ledger *l);

/* After a save, under the lock: lets new runs be fetched and frees the empty ones; or undoes it all. */
void line_publish(ledger *l);
void line_undo(ledger *l);

/* Reads runs from the store until a member is waiting, if there is any. */
void line_fill(ledger *l, account *a);

/* These are for any thread, under the lock. The first waiting member or NULL; taking it; giving it back. */
ticket *line_first(account *a);
void line_take(ledger *l, ticket *member);
void line_give_back(ledger *l, ticket *member);

/* ---- rows.c ---- */

typedef struct entry_copy entry_copy;

typedef struct {
    ticket ticket;
    atomic_uint references;
    map_entry fetched;
    entry_copy *copies;
    uint32_t count; /* Of entries. */
    bool settled;   /* Lazily. Under the lock. */
} row_ticket;

static inline row_ticket *row_ticket_of(ticket *t) {
    return CONTAINER_OF(t, row_ticket, ticket);
}

bool rows_get(ledger *l, int64_t id, stored_row *row);

/* A row for a new entry, due after its delay. */
stored_row rows_describe(ledger *l, account *a, const queue_entry *entry);

/* These two leave the counts alone. */
void rows_insert(ledger *l, account *a, const stored_row *row, slice body);
void rows_update(ledger *l, account *a, const stored_row *row);

/* Removes an entry, a part, or a group with its parts; counts them; and frees a key. */
void rows_remove(ledger *l, account *a, const stored_row *row, ticket_end end);

/* The entry that a row holds. It points to `part`. */
queue_entry rows_entry(account *a, const stored_row *row, slice body, queue_part *part);

/* Fetches an entry or a group. NULL if it was damaged and is now set aside, or the store failed. */
ticket *rows_take(ledger *l, account *a, const stored_row *row);

/* These are for any thread. */
bool rows_is_fetched(ledger *l, int64_t id);
void rows_forget_fetched(ledger *l, ticket *t); /* Under the lock. */
void row_ticket_release(row_ticket *t);

/* ---- groups.c ---- */

void groups_add_part(ledger *l, account *a, const queue_entry *entry);

/* Finds a key's open group, after closing one whose window has ended. */
bool groups_find_open(ledger *l, account *a, slice key, stored_row *group);

void groups_close(ledger *l, account *a, stored_row *group);

/* Closes up to `most` groups whose window has ended. Returns when the next one's ends. */
int64_t groups_close_expired(ledger *l, account *a, size_t most);

/* ---- admission.c ---- */

/* Starts weighing transactions that will be stored together. */
void admission_begin(ledger *l);
queue_outcome admission_weigh(ledger *l, queue_transaction *t, bool among_others);

/* Whether an entry of a transaction that is being weighed, or was just admitted, fits on top of `bytes`. */
static inline bool admission_fits(const account *a, const queue_entry *entry, uint64_t bytes) {
    uint64_t most = a->in_force.max_bytes;
    return !most || bytes + entry->body.len <= most || a->trial.was_empty || entry->unlimited;
}

/* Whether it is discarded, and not refused, if it does not fit. */
static inline bool admission_drops(const account *a, const queue_entry *entry) {
    return a->in_force.drop_when_full && !entry->never_drop;
}

/* ---- apply.c ---- */

/* Whatever the limits. The entry's body must last until the save. */
void ledger_append(ledger *l, account *a, const queue_entry *entry);

/* Removes what a ticket stands for, as its `end` says. */
void ledger_settle(ledger *l, ticket *t);

/* ---- settlement.c: any thread, under the lock ---- */

void ledger_settle_later(ledger *l, ticket *t, ticket_end end);
void ledger_give_back(ledger *l, ticket *t);

/* What a ticket keeps in memory. */
static inline size_t ticket_footprint(const ticket *t) {
    return sizeof *t + t->item.entry.body.len;
}

/* ---- The operator's side: any thread ---- */

bool ledger_run_job(queue *q, ledger_job *job, error *err);

bool ledger_peek(queue *q, queue_destination *destination, size_t max_count,
                 void (*visit)(void *, const queue_waiting *), void *context, error *err);
bool ledger_move(queue *q, queue_destination *from, queue_destination *to, uint64_t *count, error *err);
bool ledger_purge(queue *q, queue_destination *destination, uint64_t *count, error *err);

bool ledger_export(queue *q, queue_destination *destination, queue_receiver *receive, void *context,
                   error *err);
bool ledger_import(queue *q, queue_destination *destination, const queue_waiting *entries, size_t count,
                   error *err);
bool ledger_import_letters(queue *q, const queue_stored_letter *letters, size_t count, error *err);

/* ---- backlog.c ---- */

/* A job that fetches a backlog by age, due or not, but for what is fetched already. */
typedef struct backlog_walk {
    ledger_job job;
    account *from;
    /* `row` is NULL for a member of a run. A group's has no valid slices. */
    void (*take)(ledger *l, struct backlog_walk *walk, ticket *t, const stored_row *row);
    int64_t after; /* The last row that was dealt with. */
    int64_t up_to; /* Later entries stay, or a steady flow would keep the job from ending. */
} backlog_walk;

void backlog_walk_step(ledger *l, ledger_job *job);

/* ---- letters.c ---- */

void letters_add(ledger *l, const queue_letter *letter, int64_t died_ms);

/* For any thread. */
bool letters_move(queue *q, account *from, account *to, error *err);
bool letters_visit(queue *q, const queue_letter_filter *filter, size_t max_count,
                   bool (*visit)(void *, const queue_stored_letter *), void *context, error *err);
bool letters_replay(queue *q, const uint64_t *ids, size_t count, uint64_t *done, error *err);
bool letters_purge(queue *q, const uint64_t *ids, size_t count, uint64_t *done, error *err);
