#include "rig.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "queue/disk/disk.h"

enum { PATIENCE_SECONDS = 60 };

static queue *open_memory(rig *r, queue_options *options, error *err) {
    options->kind = r->backend->name;
    return queue_open(options, err);
}

static queue *open_disk(rig *r, queue_options *options, error *err) {
    (void)r;
    return disk_queue_open(options, &(disk_options){.log_bytes = 1 << 20, .ballast_bytes = 64 << 10}, err);
}

const rig_backend RIG_MEMORY = {.name = "memory", .open = open_memory};
const rig_backend RIG_DISK = {.name = "disk", .open = open_disk};

static void keep_line(void *context, log_level level, const char *message) {
    (void)level;
    rig *r = context;
    pthread_mutex_lock(&r->log_lock);
    buffer_printf(&r->logged, "%s\n", message);
    pthread_mutex_unlock(&r->log_lock);
}

bool rig_logged(rig *r, const char *part) {
    pthread_mutex_lock(&r->log_lock);
    bool found = strstr(buffer_text(&r->logged), part);
    pthread_mutex_unlock(&r->log_lock);
    return found;
}

bool rig_open(rig *r, error *err) {
    queue_options options = {.data_dir = r->folder.path, .clock = loop_clock(r->loop), .log = r->log};
    r->q = r->backend->open(r, &options, err);
    if (!r->q) return false;
    r->a = queue_destination_named(r->q, SLICE("a"));
    r->b = queue_destination_named(r->q, SLICE("b"));
    rig_declare(r, r->settings);
    return true;
}

void rig_close(rig *r) {
    queue_close(r->q);
    r->q = NULL;
}

rig *rig_create(const rig_backend *backend, void *context) {
    rig *r = calloc(1, sizeof *r);
    assert_non_null(r);
    r->backend = backend;
    r->context = context;
    r->clock.now_ms = INT64_C(1767225600000);
    pthread_mutex_init(&r->log_lock, NULL);
    /* No test can tell a real sync from none, and thousands of them are slow. */
    r->folder = unit_folder_make_in_memory();

    error err;
    r->loop = loop_create_virtual(&r->clock, &err);
    r->log = logger_create(&(log_options){.output = keep_line, .context = r}, &err);
    if (!r->loop || !r->log || !rig_open(r, &err)) fail_msg("%s", err.message);
    return r;
}

void rig_free(rig *r) {
    rig_close(r);
    loop_close(r->loop);
    logger_free(r->log);
    unit_folder_remove(r->folder.path);
    buffer_free(&r->text);
    buffer_free(&r->logged);
    pthread_mutex_destroy(&r->log_lock);
    free(r);
}

int rig_set_up(void **state) {
    *state = rig_create(*state, NULL);
    return 0;
}

int rig_tear_down(void **state) {
    rig_free(*state);
    return 0;
}

void rig_restart(rig *r) {
    if (!queue_traits_of(r->q).durable) {
        queue_reclaim(r->q);
        return;
    }
    rig_close(r);
    error err;
    if (!rig_open(r, &err)) fail_msg("%s", err.message);
}

void rig_declare(rig *r, queue_settings settings) {
    r->settings = settings;
    settings.destination = r->a;
    settings.ordered = !settings.max_open;
    error err;
    assert_true(queue_declare(r->q, (queue_settings[]){settings, {r->b, .ordered = true}}, 2, &err));
}

void rig_park_a(rig *r) {
    error err;
    assert_true(queue_declare(r->q, &(queue_settings){r->b, .ordered = true}, 1, &err));
}

/* ---- Time ---- */

int64_t rig_now(const rig *r) {
    return loop_wall_ms(r->loop);
}

void rig_turn(rig *r, uint64_t since_ns) {
    uint64_t waited_ns = clock_steady_ns() - since_ns;
    if (waited_ns > PATIENCE_SECONDS * UINT64_C(1000000000)) fail_msg("the queue did not get there in time");
    /* The first turn is enough for a back end without a thread. */
    if (waited_ns > 20000) usleep((unsigned)MIN(waited_ns / 8000, 5000));
    loop_advance(r->loop, 0);
}

void rig_pass(rig *r, int64_t ms) {
    loop_advance(r->loop, ms);
}

/* ---- Committing ---- */

static void on_committed(queue_commit *commit) {
    rig_pending *pending = CONTAINER_OF(commit, rig_pending, commit);
    assert_false(pending->done);
    pending->done = true;
}

void rig_commit_start(rig *r, rig_pending *pending, queue_transaction *transactions, bool atomic) {
    *pending = (rig_pending){
        {.transactions = transactions, .atomic = atomic, .loop = r->loop, .done = on_committed}};
    queue_commit_start(r->q, &pending->commit);
    assert_false(pending->done);
}

void rig_commit(rig *r, queue_transaction *transactions, bool atomic) {
    rig_pending pending;
    rig_commit_start(r, &pending, transactions, atomic);
    rig_until(r, pending.done);
}

queue_outcome rig_transact(rig *r, queue_transaction transaction) {
    rig_commit(r, &transaction, false);
    return transaction.outcome;
}

queue_outcome rig_append_entry(rig *r, queue_entry entry) {
    return rig_transact(r, (queue_transaction){.appends = &entry});
}

queue_outcome rig_append(rig *r, queue_destination *destination, const char *words) {
    queue_entry entries[32];
    size_t count = 0;
    for (slice rest = slice_of(words); rest.len; count++) {
        assert_true(count < COUNT_OF(entries));
        slice body = slice_cut(&rest, ' ');
        slice after_key = body;
        slice key = slice_cut(&after_key, ':');
        entries[count] = (queue_entry){rest.len ? &entries[count + 1] : NULL, destination, body,
                                       .key = after_key.len ? key : (slice){0}};
    }
    return rig_transact(r, (queue_transaction){.appends = count ? entries : NULL});
}

slice rig_write_body(char *room, size_t size, size_t number) {
    memset(room, 'a' + (int)(number % 26), size);
    snprintf(room, size, "%zu", number);
    return (slice){room, size};
}

queue_outcome rig_append_many(rig *r, queue_entry model, size_t first, size_t count, size_t size) {
    queue_entry *entries = malloc(count * (sizeof *entries + size));
    assert_non_null(entries);
    for (size_t i = 0; i < count; i++) {
        entries[i] = model;
        entries[i].body = rig_write_body((char *)(entries + count) + i * size, size, first + i);
        entries[i].next = i + 1 < count ? &entries[i + 1] : NULL;
    }
    queue_outcome outcome = rig_transact(r, (queue_transaction){.appends = entries});
    free(entries);
    return outcome;
}

size_t rig_number_of(const queue_entry *entry) {
    slice rest = entry->body;
    uint64_t number = 0;
    assert_true(slice_to_u64(slice_cut(&rest, '\0'), &number));
    if (rest.len) assert_int_equal(rest.ptr[rest.len - 1], 'a' + number % 26);
    return number;
}

void rig_settle(rig *r, queue_item *item, queue_settlement settlement) {
    settlement.item = item;
    assert_int_equal(rig_transact(r, (queue_transaction){.settlements = &settlement}), QUEUE_STORED);
}

void rig_settle_all(rig *r, queue_item *items, queue_settlement settlement) {
    size_t count = 0;
    for (const queue_item *item = items; item; item = item->next)
        count++;
    queue_settlement *all = calloc(count + 1, sizeof *all);
    assert_non_null(all);
    queue_settlement *next = all;
    for (queue_item *item = items; item; item = item->next, next++) {
        *next = settlement;
        next->item = item;
        next->next = item->next ? next + 1 : NULL;
    }
    queue_outcome outcome = rig_transact(r, (queue_transaction){.settlements = items ? all : NULL});
    free(all);
    assert_int_equal(outcome, QUEUE_STORED);
}

void rig_deliver(rig *r, queue_item *items) {
    rig_settle_all(r, items, (queue_settlement){.verdict = QUEUE_DELIVERED});
}

void rig_bury(rig *r, queue_item *item, int status) {
    queue_settlement settlement = {.item = item, .verdict = QUEUE_FAILED};
    queue_letter letter = {.entry = item->entry,
                           .notes = SLICE("refused"),
                           .type = SLICE("test"),
                           .event_id = slice_take(item->entry.body, 32),
                           .status = status,
                           .attempts = item->attempts + 1};
    queue_transaction transaction = {.settlements = &settlement, .letters = &letter};
    assert_int_equal(rig_transact(r, transaction), QUEUE_STORED);
}

/* ---- Fetching ---- */

static void on_fetched(queue_fetch *fetch) {
    rig_fetching *fetching = CONTAINER_OF(fetch, rig_fetching, fetch);
    assert_false(fetching->done);
    fetching->done = true;
    size_t count = 0;
    for (const queue_item *item = fetch->items; item; item = item->next)
        count++;
    assert_int_equal(count, fetch->count);
}

void rig_fetch_start(rig *r, rig_fetching *fetching, queue_fetch fetch) {
    fetch.loop = r->loop;
    fetch.done = on_fetched;
    if (!fetch.max_count) fetch.max_count = SIZE_MAX;
    if (!fetch.max_bytes) fetch.max_bytes = SIZE_MAX;
    *fetching = (rig_fetching){fetch};
    queue_fetch_start(r->q, &fetching->fetch);
    assert_false(fetching->done);
}

queue_item *rig_fetch_with(rig *r, queue_fetch fetch) {
    rig_fetching fetching;
    rig_fetch_start(r, &fetching, fetch);
    rig_until(r, fetching.done);
    return fetching.fetch.items;
}

queue_item *rig_fetch(rig *r, queue_destination *destination) {
    return rig_fetch_with(r, (queue_fetch){destination});
}

static void add_bodies(buffer *text, const queue_item *items) {
    for (; items; items = items->next) {
        for (const queue_entry *entry = &items->entry; entry; entry = entry->next) {
            if (text->len) buffer_add_char(text, entry == &items->entry ? ' ' : '+');
            buffer_add(text, entry->body);
        }
    }
}

const char *rig_bodies(rig *r, const queue_item *items) {
    buffer_clear(&r->text);
    add_bodies(&r->text, items);
    return buffer_text(&r->text);
}

const char *rig_drain(rig *r, queue_destination *destination) {
    buffer_clear(&r->text);
    for (queue_item *items; (items = rig_fetch(r, destination));) {
        add_bodies(&r->text, items);
        rig_deliver(r, items);
    }
    return buffer_text(&r->text);
}

static void pick_stats(void *context, const queue_stats *stats) {
    queue_stats *wanted = context;
    if (stats->destination == wanted->destination) *wanted = *stats;
}

queue_stats rig_stats(rig *r, queue_destination *destination) {
    queue_stats stats = {destination};
    error err;
    if (!queue_visit_stats(r->q, pick_stats, &stats, &err)) fail_msg("%s", err.message);
    return stats;
}

static void count_in_order(void *count, const queue_waiting *waiting) {
    *(size_t *)count += rig_number_of(&waiting->entry) == *(size_t *)count;
}

size_t rig_count_in_order(rig *r, queue_destination *destination) {
    size_t count = 0;
    error err;
    assert_true(queue_peek(r->q, destination, SIZE_MAX, count_in_order, &count, &err));
    return count;
}
