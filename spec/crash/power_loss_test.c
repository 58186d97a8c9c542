/* A short run is recorded on a fake disk. Then, for every moment between two of its writes and syncs, the
 * queue is opened on what a loss of power would have left, and must still keep all that it had promised. */
#include <stdio.h>

#include "queue/fake_disk.h"

/* Each event is split into these entries, in one transaction with its mark. */
enum { PLAIN, OTHER_PLAIN, KEYED, PART, SPLIT };
enum { EVENTS = 12, ENTRIES = EVENTS * SPLIT, BODY_BYTES = 3000 };

/* Moments on the disk; 0 for never. */
typedef struct {
    size_t sent, acknowledged, delivered, retried, buried;
} story;

typedef struct {
    fake_disk *disk;
    story entries[ENTRIES];
} recording;

typedef struct {
    unsigned queued, dead, attempts;
} finding;

static size_t now(const recording *run) {
    return fake_disk_moment(run->disk);
}

static queue_transaction marked(const size_t *event) {
    return (queue_transaction){.mark = {(const char *)event, sizeof *event}, .mark_ms = INT32_MAX};
}

static void send_event(rig *r, recording *run, size_t event) {
    char bodies[SPLIT][BODY_BYTES];
    queue_entry entries[SPLIT];
    story *stories = &run->entries[event * SPLIT];
    for (size_t i = 0; i < SPLIT; i++) {
        entries[i] = (queue_entry){i + 1 < SPLIT ? &entries[i + 1] : NULL, i == PART ? r->b : r->a,
                                   rig_write_body(bodies[i], BODY_BYTES, event * SPLIT + i)};
        stories[i].sent = now(run);
    }
    entries[KEYED].key = entries[PART].key = SLICE("k");
    entries[PART].part = &(queue_part){.needed = 2, .within_ms = TICK};
    queue_transaction transaction = marked(&event);
    transaction.appends = entries;
    assert_int_equal(rig_transact(r, transaction), QUEUE_STORED);
    for (size_t i = 0; i < SPLIT; i++)
        stories[i].acknowledged = now(run);
}

/* A flaky receiver. */
static void receive(rig *r, recording *run, queue_item *item) {
    size_t number = rig_number_of(&item->entry);
    story *s = &run->entries[number];
    if (number % 5 == 1 && !item->attempts) {
        rig_settle(r, item, (queue_settlement){.verdict = QUEUE_RETRY, .attempts = 1, .delay_ms = 1});
        s->retried = now(run);
    } else if (number % 7 == 2 && !item->entry.part) {
        rig_bury(r, item, 400);
        s->buried = now(run);
    } else {
        for (const queue_entry *entry = &item->entry; entry; entry = entry->next)
            run->entries[rig_number_of(entry)].delivered = now(run);
        rig_settle(r, item, (queue_settlement){.verdict = QUEUE_DELIVERED});
    }
}

static recording record(bool syncs) {
    recording run = {fake_disk_create()};
    /* A short log, so that the run holds checkpoints too. */
    fake_disk_controls(run.disk)->options = (disk_options){.log_bytes = 600 << 10, .ballast_bytes = 4096};
    rig *r = rig_create(&RIG_FAKE_DISK, run.disk);
    fake_disk_controls(run.disk)->ignores_syncs = !syncs;
    for (size_t event = 0; event < EVENTS; event++) {
        send_event(r, &run, event);
        queue_fetch fetch = {event % 4 == 3 ? r->b : r->a, .groups = event % 4 == 3, .max_count = 3};
        for (queue_item *item = rig_fetch_with(r, fetch), *next; item; item = next) {
            next = item->next;
            receive(r, &run, item);
        }
        rig_pass(r, 1);
    }
    rig_free(r);
    return run;
}

/* ---- What is there afterwards ---- */

static finding *finding_of(finding *found, const queue_entry *entry) {
    size_t number = rig_number_of(entry);
    assert_in_range(number, 0, ENTRIES - 1);
    return &found[number];
}

static bool find_letter(void *found, const queue_stored_letter *stored) {
    finding_of(found, &stored->letter.entry)->dead++;
    return true;
}

/* Returns a complaint, or NULL. */
static const char *drain(rig *r, queue_fetch fetch, finding *found) {
    const finding *last_keyed = found;
    for (queue_item *items; (items = rig_fetch_with(r, fetch)); rig_deliver(r, items)) {
        for (const queue_item *item = items; item; item = item->next) {
            for (const queue_entry *entry = &item->entry; entry; entry = entry->next) {
                finding *f = finding_of(found, entry);
                f->queued++;
                f->attempts = item->attempts;
                if (entry->key.len && !entry->part && f < last_keyed) return "a key is out of order";
                if (entry->key.len) last_keyed = f;
            }
        }
    }
    queue_stats stats = rig_stats(r, fetch.destination);
    return stats.backlog || stats.damaged ? "the backlog does not drain" : NULL;
}

static bool by(size_t happened, size_t moment) {
    return happened && happened <= moment;
}

static const char *judge(const story *s, finding f, bool has_mark, size_t moment) {
    if (f.queued + f.dead > 1) return "an entry is there twice";
    if (has_mark && !by(s->sent, moment)) return "an event was invented";
    if (!has_mark && by(s->acknowledged, moment)) return "an acknowledged event is lost";
    if (!has_mark && (f.queued || f.dead)) return "an entry is there without its event's mark";
    if (has_mark && !f.queued && !f.dead && !by(s->delivered, moment)) return "a part of a split is lost";
    if (by(s->buried, moment) && !f.dead) return "a dead letter is lost";
    if (by(s->retried, moment) && f.queued && !f.attempts) return "an attempt is forgotten";
    return NULL;
}

static const char *examine(rig *r, const recording *run, size_t moment) {
    finding found[ENTRIES] = {0};
    error err;
    rig_pass(r, 10 * TICK);
    const char *complaint = drain(r, (queue_fetch){r->a}, found);
    if (!complaint) complaint = drain(r, (queue_fetch){r->b, .groups = true}, found);
    assert_true(queue_visit_letters(r->q, &(queue_letter_filter){0}, SIZE_MAX, find_letter, found, &err));

    size_t events[EVENTS];
    queue_transaction repeats[EVENTS];
    for (size_t i = 0; i < EVENTS; i++) {
        events[i] = i;
        repeats[i] = marked(&events[i]);
        repeats[i].next = i + 1 < EVENTS ? &repeats[i + 1] : NULL;
    }
    rig_commit(r, repeats, false);
    for (size_t i = 0; i < ENTRIES && !complaint; i++)
        complaint = judge(&run->entries[i], found[i], repeats[i / SPLIT].outcome == QUEUE_DUPLICATE, moment);
    return complaint;
}

/* Returns the first complaint, or "". */
static const char *lose_power_at_each_moment(const recording *run, power_loss loss, error *complaint) {
    fake_disk *blank = fake_disk_create();
    rig *r = rig_create(&RIG_FAKE_DISK, blank);
    rig_close(r);
    fake_disk_free(blank);
    complaint->message[0] = '\0';
    assert_true(now(run) > 4 * EVENTS);
    for (size_t moment = 0; moment <= now(run) && !complaint->message[0]; moment++) {
        r->context = fake_disk_after(run->disk, moment, loss, moment);
        error err;
        const char *found = rig_open(r, &err) ? examine(r, run, moment) : err.message;
        if (found) error_format(complaint, ERROR_INVALID, "at moment %zu: %s", moment, found);
        rig_close(r);
        fake_disk_free(r->context);
    }
    rig_free(r);
    return complaint->message;
}

static void assert_survives(power_loss loss) {
    recording run = record(true);
    error complaint;
    assert_string_equal(lose_power_at_each_moment(&run, loss, &complaint), "");
    fake_disk_free(run.disk);
}

TEST(nothing_acknowledged_is_lost_when_unsynced_writes_are_forgotten) {
    assert_survives(POWER_FORGETS);
}

TEST(nothing_acknowledged_is_lost_when_unsynced_writes_are_reordered) {
    assert_survives(POWER_REORDERS);
}

TEST(nothing_acknowledged_is_lost_when_unsynced_writes_are_torn) {
    assert_survives(POWER_TEARS);
}

TEST(without_syncing_the_same_check_finds_a_loss) {
    recording run = record(false);
    error complaint;
    assert_contains(lose_power_at_each_moment(&run, POWER_FORGETS, &complaint),
                    "an acknowledged event is lost");
    fake_disk_free(run.disk);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nothing_acknowledged_is_lost_when_unsynced_writes_are_forgotten),
        cmocka_unit_test(nothing_acknowledged_is_lost_when_unsynced_writes_are_reordered),
        cmocka_unit_test(nothing_acknowledged_is_lost_when_unsynced_writes_are_torn),
        cmocka_unit_test(without_syncing_the_same_check_finds_a_loss),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
