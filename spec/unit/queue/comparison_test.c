/* The memory and disk queues are given the same random calls, and must give the same answers. */
#include <stdio.h>

#include "base/random.h"
#include "rig.h"

enum { SEEDS = 6, CALLS = 500, MOST_HELD = 64 };

typedef struct {
    rig *r;
    uint64_t random;
    queue_item *held[MOST_HELD];
    size_t held_count;
    unsigned bodies;
    buffer answers;
} player;

static unsigned pick(player *p, size_t choices) {
    return (unsigned)(random_next(&p->random) % choices);
}

static slice pick_name(player *p, size_t choices) {
    return (slice){&"abcdefghijklmnop"[pick(p, choices)], 1};
}

static queue_destination *pick_destination(player *p) {
    return pick(p, 2) ? p->r->a : p->r->b;
}

typedef struct {
    queue_entry entry;
    queue_part part;
    char body[16];
    queue_settlement settlement;
    queue_letter letter;
} makings;

static void add_append(player *p, queue_transaction *t, makings *m) {
    slice body = {m->body, (size_t)snprintf(m->body, sizeof m->body, "%u", p->bodies++)};
    m->entry = (queue_entry){t->appends, pick_destination(p), body};
    t->appends = &m->entry;
    unsigned kind = pick(p, 8);
    if (kind < 4) m->entry.key = pick_name(p, 4);
    if (kind == 3 || kind == 4) m->entry.delay_ms = pick(p, 3) * TICK;
    if (kind > 1) return;
    m->entry.part = &m->part;
    m->part.slot = kind ? pick_name(p, 3) : (slice){0};
    m->part.identity = pick_name(p, 6);
    m->part.needed = pick(p, 4);
    m->part.within_ms = 2 * TICK;
}

static void add_settlement(player *p, queue_transaction *t, makings *m) {
    size_t index = pick(p, p->held_count);
    queue_item *item = p->held[index];
    p->held[index] = p->held[--p->held_count];
    m->settlement = (queue_settlement){t->settlements, item, .attempts = item->attempts + 1};
    m->settlement.verdict = (queue_verdict)pick(p, QUEUE_RELEASE + 1);
    m->settlement.delay_ms = pick(p, 4) * TICK;
    m->settlement.outage = pick(p, 2);
    t->settlements = &m->settlement;
    if (m->settlement.verdict != QUEUE_FAILED) return;
    m->letter = (queue_letter){t->letters, item->entry};
    t->letters = &m->letter;
}

static void commit(player *p) {
    queue_transaction transactions[3] = {0};
    makings made[3][3];
    size_t count = 1 + pick(p, 3);
    for (size_t i = 0; i < count; i++) {
        queue_transaction *t = &transactions[i];
        t->next = i + 1 < count ? t + 1 : NULL;
        if (!pick(p, 4)) t->mark = pick_name(p, 16);
        t->mark_ms = 3 * TICK;
        for (size_t j = pick(p, 3) + 1; j--;)
            (p->held_count && pick(p, 3) ? add_settlement : add_append)(p, t, &made[i][j]);
    }
    rig_commit(p->r, transactions, !pick(p, 4));
    for (const queue_transaction *t = transactions; t; t = t->next) {
        buffer_printf(&p->answers, "outcome %d %d;", t->outcome, t->too_many_groups);
        for (queue_settlement *s = t->settlements; s && t->outcome != QUEUE_STORED; s = s->next)
            p->held[p->held_count++] = s->item;
    }
}

static void fetch(player *p) {
    queue_fetch request = {pick_destination(p)};
    request.groups = !pick(p, 3);
    request.max_count = 1 + pick(p, 8);
    request.max_bytes = 4 + pick(p, 30);
    if (!pick(p, 6)) request.since_at_most_ms = rig_now(p->r) - TICK;
    if (p->held_count + request.max_count > MOST_HELD) return;
    queue_item *items = rig_fetch_with(p->r, request);
    buffer_add_text(&p->answers, rig_bodies(p->r, items));
    for (; items; items = items->next) {
        buffer_printf(&p->answers, ";%u %d %lld", items->attempts, items->complete,
                      (long long)items->since_ms);
        p->held[p->held_count++] = items;
    }
}

static void note_waiting(void *answers, const queue_waiting *w) {
    buffer_printf(answers, "%.*s %lld %d %d;", SLICE_ARG(w->entry.body), (long long)w->due_ms, w->fetched,
                  w->behind_key);
}

static void note_stats(player *p, queue_destination *destination) {
    queue_stats s = rig_stats(p->r, destination);
    uint64_t numbers[] = {s.backlog,   s.bytes,       s.fetched,
                          s.dead,      s.open_groups, (uint64_t)s.oldest_ms,
                          s.delivered, s.dropped,     s.replaced_parts};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        buffer_printf(&p->answers, " %llu", (unsigned long long)numbers[i]);
}

static void operate(player *p) {
    rig *r = p->r;
    queue_destination *destination = pick_destination(p);
    uint64_t count = 0;
    error err;
    unsigned choice = pick(p, 16);
    if (choice == 0) assert_true(queue_move(r->q, r->a, r->b, &count, &err));
    if (choice == 1) assert_true(queue_purge(r->q, destination, &count, &err));
    if (choice == 2 || choice == 3) assert_true(queue_set_paused(r->q, r->a, !pick(p, 3), &err));
    if (choice == 4 || choice == 5) queue_hasten(r->q, destination);
    if (choice >= 12) assert_true(queue_replay_letters(r->q, (uint64_t[]){pick(p, 40)}, 1, &count, &err));
    buffer_printf(&p->answers, "%d;", (int)count);
    assert_true(queue_peek(r->q, destination, 20, note_waiting, &p->answers, &err));
    note_stats(p, destination);
    if (choice != 6) return;
    rig_restart(r);
    p->held_count = 0;
}

static const char *play(player *p) {
    buffer_clear(&p->answers);
    unsigned choice = pick(p, 20);
    if (choice < 9)
        commit(p);
    else if (choice < 15)
        fetch(p);
    else if (choice < 18)
        operate(p);
    else
        rig_pass(p->r, TICK);
    return buffer_text(&p->answers);
}

/* Whatever happened, the counts agree with what can still be fetched. */
static void assert_drains(rig *r) {
    error err;
    rig_restart(r);
    assert_true(queue_set_paused(r->q, r->a, false, &err));
    rig_pass(r, 100 * TICK);
    queue_destination *destinations[] = {r->a, r->b};
    for (size_t i = 0; i < COUNT_OF(destinations); i++) {
        rig_drain(r, destinations[i]);
        rig_deliver(r, rig_fetch_with(r, (queue_fetch){destinations[i], .groups = true}));
        queue_stats stats = rig_stats(r, destinations[i]);
        assert_int_equal(stats.backlog + stats.fetched + stats.open_groups, 0);
    }
}

TEST(both_back_ends_give_the_same_answers) {
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        player players[] = {{rig_create(&RIG_MEMORY, NULL), seed}, {rig_create(&RIG_DISK, NULL), seed}};
        for (size_t i = 0; i < 2; i++)
            rig_declare(players[i].r,
                        (queue_settings){.max_bytes = 150, .drop_when_full = seed % 2, .max_open = 2});
        for (int call = 0; call < CALLS; call++) {
            const char *memory = play(&players[0]);
            const char *disk = play(&players[1]);
            if (strcmp(memory, disk) != 0)
                fail_msg("seed %d, call %d:\n%s\n%s", (int)seed, call, memory, disk);
        }
        for (size_t i = 0; i < 2; i++) {
            assert_drains(players[i].r);
            rig_free(players[i].r);
            buffer_free(&players[i].answers);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(both_back_ends_give_the_same_answers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
