/* The board: one document with all that the nodes tell each other. A node reads it, adds its news, and writes
 * it back on condition that nobody else has meanwhile.
 *
 * It is fields (parcel.h): the format, the latest stamp, the longest mark, and when each node was last seen.
 * Then for each destination its name, its notice, and how many items each node has fetched. */
#include "base/random.h"
#include "queue/jetstream/blocking.h"

enum { BOARD_FORMAT = 1, PRESENCE_MS = 5000, ABSENCE_MS = 15000, MOST_TRIES = 20 };

#define NUMBERS(n)                                                                                        \
    {                                                                                                     \
        &(n)->declared, &(n)->paused, &(n)->join, &(n)->held_ms, &(n)->held_since_ms, &(n)->hastened,     \
            &(n)->totals.delivered, &(n)->totals.dropped, &(n)->totals.replaced_parts, &(n)->open_groups, \
            &(n)->oldest_row_ms, &(n)->hidden.count, &(n)->hidden.bytes                                   \
    }

typedef struct {
    cluster *cluster;
    board_wish wish;
    slice read;
    buffer written;
    uint64_t declarations;
    bool readable, changed, stored;
} board_round;

/* ---- What each node reports ---- */

static void reports_read(field_reader *in, node_reports *r) {
    uint64_t count = (uint64_t)field_number(in);
    r->count = (size_t)MIN(count, (uint64_t)MOST_NODES);
    for (size_t i = 0; i < r->count; i++) {
        r->of[i].node = field_number(in);
        r->of[i].value = field_number(in);
    }
}

static void reports_write(buffer *out, const node_reports *r) {
    field_add_number(out, (int64_t)r->count);
    for (size_t i = 0; i < r->count; i++) {
        field_add_number(out, r->of[i].node);
        field_add_number(out, r->of[i].value);
    }
}

static size_t reports_find(const node_reports *r, int64_t node) {
    size_t i = 0;
    while (i < r->count && r->of[i].node != node)
        i++;
    return i;
}

static int64_t reports_get(const node_reports *r, int64_t node) {
    size_t i = reports_find(r, node);
    return i < r->count ? r->of[i].value : 0;
}

/* A report of 0 is left out. Returns whether it is news. */
static bool reports_set(node_reports *r, int64_t node, int64_t value) {
    size_t i = reports_find(r, node);
    if (value == reports_get(r, node) || i == MOST_NODES) return false;
    if (i == r->count) r->of[r->count++].node = node;
    r->of[i].value = value;
    if (!value) r->of[i] = r->of[--r->count];
    return true;
}

/* ---- The document ---- */

static bool decode(cluster *c, slice bytes, int64_t *longest_mark_ms) {
    depots_each(d, c) {
        d->proposed = (notice){0};
        d->fetched_by.count = 0;
    }
    field_reader in = {bytes};
    if (bytes.len && field_number(&in) != BOARD_FORMAT) return false;
    cluster_pass_stamp(c, field_number(&in));
    *longest_mark_ms = field_number(&in);
    reports_read(&in, &c->seen_ms);
    while (in.rest.len) {
        depot *d = depot_named(c, field_text(&in));
        if (!d) return false;
        int64_t *numbers[] = NUMBERS(&d->proposed);
        for (size_t i = 0; i < COUNT_OF(numbers); i++)
            *numbers[i] = field_number(&in);
        reports_read(&in, &d->fetched_by);
    }
    return !bytes.len || !in.failed;
}

static void encode(cluster *c, buffer *out) {
    buffer_clear(out);
    field_add_number(out, BOARD_FORMAT);
    field_add_number(out, c->last_stamp);
    field_add_number(out, c->longest_mark_ms);
    reports_write(out, &c->seen_ms);
    depots_each(d, c) {
        if (memcmp(&d->proposed, &(notice){0}, sizeof(notice)) == 0) continue;
        field_add_text(out, d->destination.name.key);
        const int64_t *numbers[] = NUMBERS(&d->proposed);
        for (size_t i = 0; i < COUNT_OF(numbers); i++)
            field_add_number(out, *numbers[i]);
        reports_write(out, &d->fetched_by);
    }
}

/* ---- This node's news ---- */

static void set_switch(notice *n, int64_t *which, bool value, int64_t at_ms) {
    if (*which == value && n->held_since_ms) return;
    n->held_ms = notice_held_ms(n, at_ms);
    n->held_since_ms = at_ms;
    *which = value;
}

static void add_totals(depot_totals *to, const depot_totals *from) {
    to->delivered += from->delivered;
    to->dropped += from->dropped;
    to->replaced_parts += from->replaced_parts;
}

/* A retry is stored anew, so the stream's first row need not be the oldest. */
static int64_t oldest_row_ms(depot *d) {
    const roster_row *oldest = roster_find(&d->roster, d->oldest_order);
    const map *rows = &d->roster.rows;
    for (map_entry *entry = oldest ? NULL : map_next(rows, NULL); entry; entry = map_next(rows, entry)) {
        const roster_row *row = CONTAINER_OF(entry, roster_row, by_order);
        if (!oldest || row->committed_ms < oldest->committed_ms) oldest = row;
    }
    d->oldest_order = oldest ? oldest->order : 0;
    return oldest ? oldest->committed_ms : 0;
}

static bool report_depot(board_round *round, depot *d, int64_t now_ms) {
    cluster *c = round->cluster;
    notice *n = &d->proposed, before = *n;
    /* A node that is left after a rolling change says again what it has. */
    if (round->declarations != c->declarations_reported)
        set_switch(n, &n->declared, d->listed, c->declared_ms);
    else if (d->listed)
        set_switch(n, &n->declared, true, now_ms);
    if (d->listed) n->join = d->settings.max_open > 0;
    if (round->wish.destination == &d->destination) set_switch(n, &n->paused, round->wish.paused, now_ms);
    int64_t hastened = d->hastened;
    n->hastened = MAX(n->hastened, hastened);
    add_totals(&d->reporting, &d->unreported);
    d->unreported = (depot_totals){0};
    add_totals(&n->totals, &d->reporting);
    if (depot_is_owned(d)) {
        depot_advance(d);
        n->open_groups = (int64_t)d->roster.open_groups.count;
        n->oldest_row_ms = oldest_row_ms(d);
        n->hidden = (holding){d->roster.hidden_count, d->roster.hidden_bytes};
    }
    for (size_t i = d->fetched_by.count; i-- > 0;) {
        int64_t node = d->fetched_by.of[i].node;
        if (!reports_get(&c->seen_ms, node)) reports_set(&d->fetched_by, node, 0);
    }
    bool news = reports_set(&d->fetched_by, c->node, (int64_t)d->fetched);
    return news || memcmp(n, &before, sizeof before) != 0;
}

static bool report_presence(cluster *c, bool leaving, int64_t now_ms) {
    node_reports *seen = &c->seen_ms;
    for (size_t i = seen->count; i-- > 0;) {
        if (now_ms - seen->of[i].value > ABSENCE_MS) reports_set(seen, seen->of[i].node, 0);
    }
    int64_t own_ms = reports_get(seen, c->node);
    c->queue.other_users = seen->count - (own_ms != 0);
    if (leaving || !c->declarations) return reports_set(seen, c->node, 0);
    return now_ms - own_ms > PRESENCE_MS && reports_set(seen, c->node, now_ms);
}

static void merge(void *argument) {
    board_round *round = argument;
    cluster *c = round->cluster;
    int64_t now_ms = cluster_now_ms(c), longest_mark_ms = 0;
    round->readable = decode(c, round->read, &longest_mark_ms);
    if (!round->readable) return;
    round->declarations = c->declarations;
    round->changed = report_presence(c, round->wish.leaving, now_ms) || c->longest_mark_ms > longest_mark_ms;
    if (longest_mark_ms > c->longest_mark_ms) c->longest_mark_ms = longest_mark_ms;
    depots_each(d, c) round->changed |= report_depot(round, d, now_ms);
    if (round->changed) encode(c, &round->written);
}

static void adopt(void *argument) {
    board_round *round = argument;
    cluster *c = round->cluster;
    c->declarations_reported = round->declarations;
    depots_each(d, c) {
        bool matters = d->notice.paused != d->proposed.paused || d->notice.hastened != d->proposed.hastened;
        if (d->notice.paused) d->line.dry = false;
        d->notice = d->proposed;
        d->reporting = (depot_totals){0};
        if (matters) depot_wake(d);
    }
}

/* Fails, or sets `stored` unless another node came between. */
static bool try_once(board_round *round, arena *memory, error *err) {
    cluster *c = round->cluster;
    subject key = subject_in(&c->streams[STREAM_STATE], "board");
    stored_message board;
    if (!cluster_get(c, STREAM_STATE, api_get_last(key.text), memory, &board, err)) return false;
    round->read = board.data;
    loop_call(c->courier.loop, merge, round);
    if (!round->readable)
        return error_set(err, ERROR_UNSUPPORTED, "%s is not in this weir's format; is it a newer weir's?",
                         key.text);
    if (round->written.failed) return error_no_memory(err);
    exchange e = {key, buffer_slice(&round->written), true, board.sequence};
    if (round->changed) cluster_exchange(c, &e, 1, memory);
    round->stored = !e.answer.code;
    return round->stored || e.answer.code == JETSTREAM_WRONG_REVISION || api_fail(&e.answer, err);
}

bool board_sync(cluster *c, board_wish wish, error *err) {
    board_round round = {c, wish};
    arena memory = {0};
    pthread_mutex_lock(&c->survey_lock);
    bool ok = true;
    for (int tries = 0; ok && !round.stored; tries++) {
        if (tries) cluster_pause_ms((int)(random_seed() % (uint64_t)(4 * tries)));
        ok = tries < MOST_TRIES
                 ? try_once(&round, &memory, err)
                 : error_set(err, ERROR_UNAVAILABLE, "other nodes keep changing the queue's state");
        arena_reset(&memory);
    }
    if (ok) loop_call(c->courier.loop, adopt, &round);
    pthread_mutex_unlock(&c->survey_lock);
    buffer_free(&round.written);
    arena_free(&memory);
    return ok;
}
