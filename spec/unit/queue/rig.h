/* A queue on any back end, with a loop and calls that wait for its callbacks. */
#pragma once

#include <uv.h>

#include "queue/admin.h"
#include "unit.h"

/* Tests count time in ticks, on a virtual clock. */
enum { TICK = 400 };

typedef struct rig rig;

typedef struct {
    const char *name;
    /* Opens the rig's queue, the first time empty. `options` has its clock, log and folder. */
    queue *(*open)(rig *r, queue_options *options, error *err);
} rig_backend;

extern const rig_backend RIG_MEMORY, RIG_DISK;

struct rig {
    const rig_backend *backend;
    void *context; /* For `open`. */
    unit_folder folder;
    virtual_clock clock;
    loop *loop;
    logger *log;
    queue *q;
    queue_destination *a, *b; /* Both declared, and ordered. */
    queue_settings settings;  /* Of `a`. */
    buffer text;

    pthread_mutex_t log_lock;
    buffer logged;
};

/* Opens a test that has a rig, `r`. RIG_CASE lists it, in a function that has a `backend`. */
#define RIG_TEST(name)               \
    static void name##_on(rig *r);   \
    static void name(void **state) { \
        name##_on(*state);           \
    }                                \
    static void name##_on(rig *r)
#define RIG_CASE(name) \
    cmocka_unit_test_prestate_setup_teardown(name, rig_set_up, rig_tear_down, (void *)backend)

int rig_set_up(void **state);
int rig_tear_down(void **state);

rig *rig_create(const rig_backend *backend, void *context);
void rig_free(rig *r);

/* Opens the queue again after rig_close, and declares the same. */
bool rig_open(rig *r, error *err);
void rig_close(rig *r);

/* As if the process had been stopped and started. */
void rig_restart(rig *r);

/* Declares `b`, and `a` with these settings. */
void rig_declare(rig *r, queue_settings settings);

/* Declares only `b`. */
void rig_park_a(rig *r);

bool rig_logged(rig *r, const char *part);

/* ---- Time ---- */

int64_t rig_now(const rig *r);
void rig_pass(rig *r, int64_t ms);

/* Gives the loop a turn. It fails the test if `since_ns` is long ago. */
void rig_turn(rig *r, uint64_t since_ns);

#define rig_until(r, condition)                             \
    for (uint64_t since = clock_steady_ns(); !(condition);) \
    rig_turn(r, since)

/* ---- Committing ---- */

typedef struct {
    queue_commit commit;
    bool done;
} rig_pending;

void rig_commit_start(rig *r, rig_pending *pending, queue_transaction *transactions, bool atomic);
void rig_commit(rig *r, queue_transaction *transactions, bool atomic);
queue_outcome rig_transact(rig *r, queue_transaction transaction);
queue_outcome rig_append_entry(rig *r, queue_entry entry);

/* One transaction, with an entry for each word. "k:x" has the key k, and is all of its body. */
queue_outcome rig_append(rig *r, queue_destination *destination, const char *words);

/* One transaction of `count` entries like `model`, with bodies of `size` bytes that begin with their
 * numbers, from `first`. */
queue_outcome rig_append_many(rig *r, queue_entry model, size_t first, size_t count, size_t size);
slice rig_write_body(char *room, size_t size, size_t number);
size_t rig_number_of(const queue_entry *entry);

void rig_settle(rig *r, queue_item *item, queue_settlement settlement);
void rig_settle_all(rig *r, queue_item *items, queue_settlement settlement);
void rig_deliver(rig *r, queue_item *items);

/* Settles the item as failed, with a letter that holds its entry. */
void rig_bury(rig *r, queue_item *item, int status);

/* ---- Fetching ---- */

typedef struct {
    queue_fetch fetch;
    bool done;
} rig_fetching;

/* A limit that is 0 is no limit. */
void rig_fetch_start(rig *r, rig_fetching *fetching, queue_fetch fetch);
queue_item *rig_fetch_with(rig *r, queue_fetch fetch);
queue_item *rig_fetch(rig *r, queue_destination *destination);

/* The items' bodies with spaces between them, and "+" between a group's. Valid until the next call. */
const char *rig_bodies(rig *r, const queue_item *items);

/* Fetches and delivers until nothing is due. Returns the bodies likewise. */
const char *rig_drain(rig *r, queue_destination *destination);

#define assert_bodies(r, items, expected) assert_string_equal(rig_bodies(r, items), expected)

/* Zeroed if it is not listed. */
queue_stats rig_stats(rig *r, queue_destination *destination);

/* How far the numbers from rig_append_many count up from 0, in a peek at the whole backlog. */
size_t rig_count_in_order(rig *r, queue_destination *destination);
