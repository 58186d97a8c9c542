/* Opening and closing the JetStream queue, and what it does as time passes. */
#include "queue/jetstream/jetstream.h"

#include <stdlib.h>

#include "base/random.h"
#include "queue/jetstream/blocking.h"

enum {
    TICK_MS = 100,
    CHORES_MS = 1000,
    REVIVAL_MS = 2000,
    LETTER_ROOM = 64 << 10, /* Kept free in each message, for why it failed. */
    LABEL_ROOM = 4 << 10,   /* Likewise, for its key and its blob's name. */
    LAST_TRIES = 100,
};

/* ---- Chores ---- */

static void do_chores(task *t) {
    cluster *c = CONTAINER_OF(t, cluster, chores);
    error err;
    if (!board_sync(c, (board_wish){0}, &err) || !headcount_take(c, &err)) {
        cluster_fall_ill(c, slice_of(err.message));
    } else if (!atomic_exchange(&c->queue.healthy, true)) {
        log_limited(c->queue.log, LOG_LEVEL_INFO, (slice){0}, "the queue answers again");
    } else {
        marks_tidy(c);
    }
    loop_post(c->courier.loop, &c->chores_done);
}

static void on_chores_done(task *t) {
    CONTAINER_OF(t, cluster, chores_done)->chores_running = false;
}

static void start_chores(cluster *c) {
    if (c->chores_running || !c->chores_thread) return;
    c->chores_running = true;
    c->chores_due_ms = clock_coarse_ms() + (c->queue.healthy ? CHORES_MS : AGAIN_MS);
    task_thread_post(c->chores_thread, &c->chores);
}

static void on_tick(timer *t) {
    cluster *c = CONTAINER_OF(t, cluster, tick);
    int64_t now_ms = clock_coarse_ms();
    timer_start(c->courier.loop, &c->tick, TICK_MS);
    if (!nats_client_connected(c->courier.client)) {
        cluster_fall_ill(c, SLICE("the connection is lost"));
        if (now_ms - c->revived_ms >= REVIVAL_MS) {
            nats_client_revive(c->courier.client);
            c->revived_ms = clock_coarse_ms();
        }
    }
    courier_tick(&c->courier);
    removals_tick(c);
    depots_each(d, c) {
        shared_line_tick(d);
        lease_tick(d);
        follower_tick(d);
        if (d->fetch) depot_wake(d);
    }
    postings_admit(&c->admit);
    if (now_ms >= c->chores_due_ms || c->declarations != c->declarations_reported) start_chores(c);
}

/* ---- The back end ---- */

static void hasten(queue *q, queue_destination *destination) {
    CONTAINER_OF(destination, depot, destination)->hastened = cluster_stamp(cluster_of(q));
    queue_destination_stir(destination);
}

typedef struct {
    cluster *cluster;
    const queue_settings *settings;
    size_t count;
} declaration;

static void take_declaration(void *argument) {
    const declaration *said = argument;
    cluster *c = said->cluster;
    c->declarations++;
    c->declared_ms = cluster_now_ms(c);
    depots_each(d, c) d->listed = false;
    for (const queue_settings *s = said->settings; s < said->settings + said->count; s++) {
        depot *d = depot_of(c, s->destination);
        d->settings = *s;
        d->listed = true;
        d->line.dry = false;
        if (s->ordered || s->max_open || d->holdings[STREAM_ROWS].count > 0) lease_seek(d);
        depot_wake(d);
    }
    start_chores(c);
}

static bool declare(queue *q, const queue_settings *settings, size_t count, error *err) {
    for (size_t i = 0; i < count; i++) {
        char token[LONGEST_TOKEN + 1];
        if (!subject_token(settings[i].destination->name.key, token))
            return error_set(err, ERROR_INVALID, "the name \"%s\" is too long for JetStream",
                             settings[i].destination->name.key.ptr);
    }
    cluster *c = cluster_of(q);
    loop_call(c->courier.loop, take_declaration, &(declaration){c, settings, count});
    return true;
}

static bool set_paused(queue *q, queue_destination *destination, bool paused, error *err) {
    return board_sync(cluster_of(q), (board_wish){destination, paused}, err);
}

static void reclaim_all(void *c) {
    depots_each(d, c) receipts_reclaim(d);
}

static void reclaim(queue *q) {
    loop_call(cluster_of(q)->courier.loop, reclaim_all, cluster_of(q));
}

/* ---- Closing ---- */

typedef struct {
    cluster *cluster;
    task_thread *chores_thread;
    bool has_leases;
} departure;

static void stop_working(void *argument) {
    departure *leaving = argument;
    cluster *c = leaving->cluster;
    leaving->chores_thread = c->chores_thread;
    c->chores_thread = NULL;
    reclaim_all(c);
}

static void release_leases(void *argument) {
    departure *leaving = argument;
    leaving->has_leases = false;
    depots_each(d, leaving->cluster) {
        d->listed = false;
        lease_tick(d);
        leaving->has_leases |= d->lease.wanted || courier_is_busy(&d->lease.request);
    }
}

static void hang_up(void *argument) {
    cluster *c = argument;
    c->closing = true;
    timer_stop(c->courier.loop, &c->tick);
    depots_each(d, c) {
        lease_drop(d);
        courier_cancel(&c->courier, &d->lease.request);
    }
    /* Else what is given back would come here again. */
    nats_client_stop_listening(c->courier.client);
    depots_each(d, c) {
        shared_line_close(d);
        loop_cancel(&d->serve);
    }
    courier_close(&c->courier);
    removals_tick(c);
    loop_cancel(&c->admit);
}

static void cluster_free(cluster *c) {
    loop_thread_free(c->thread);
    nats_client_free(c->courier.client);
    map_free(&c->marks);
    arena_free(&c->scratch);
    buffer_free(&c->encoded);
    pthread_mutex_destroy(&c->survey_lock);
    queue_finish(&c->queue);
    free(c);
}

/* What cannot be said now, the others conclude from this node's silence. */
static void close_queue(queue *q) {
    cluster *c = cluster_of(q);
    departure leaving = {c};
    loop_call(c->courier.loop, stop_working, &leaving);
    task_thread_free(leaving.chores_thread);
    cluster_catch_up(c);
    error ignored;
    if (q->healthy && leaving.chores_thread) board_sync(c, (board_wish){.leaving = true}, &ignored);
    for (int tries = 0; q->healthy && tries < LAST_TRIES; cluster_pause_ms(++tries / 2)) {
        loop_call(c->courier.loop, release_leases, &leaving);
        if (!leaving.has_leases) break;
    }
    loop_call(c->courier.loop, hang_up, c);
    cluster_free(c);
}

/* ---- Opening ---- */

static const queue_admin_table ADMIN = {
    .visit_stats = jetstream_visit_stats,
    .set_paused = set_paused,
    .peek = jetstream_peek,
    .move = jetstream_move,
    .purge = jetstream_purge,
    .visit_letters = jetstream_visit_letters,
    .replay_letters = jetstream_replay_letters,
    .purge_letters = jetstream_purge_letters,
    .export = jetstream_export,
    .import = jetstream_import,
    .import_letters = jetstream_import_letters,
    .blob_last_named = jetstream_blob_last_named,
    .forget_blobs = jetstream_forget_blobs,
};

static const queue_backend BACKEND = {
    .destination_size = sizeof(depot),
    .commit = posting_start,
    .before_callback = receipts_before_callback,
    .after_callback = receipts_after_callback,
    .fetch = handout_start,
    .hasten = hasten,
    .declare = declare,
    .reclaim = reclaim,
    .close = close_queue,
    .admin = &ADMIN,
};

typedef struct {
    cluster *cluster;
    const queue_options *options;
    task_thread *chores_thread;
    error *err;
} opening;

static void connect_on_loop(void *argument) {
    const opening *o = argument;
    cluster *c = o->cluster;
    if (!courier_open(&c->courier, o->options, o->err)) return;
    c->largest_parcel = nats_client_largest_message(c->courier.client);
    c->largest_entry = c->largest_parcel - MIN(c->largest_parcel / 4, (size_t)LETTER_ROOM);
    c->queue.traits.largest_body = c->largest_entry - MIN(c->largest_entry / 4, (size_t)LABEL_ROOM);
    timer_start(c->courier.loop, &c->tick, TICK_MS);
    cluster_check_versions(c);
}

static void begin_chores(void *argument) {
    const opening *o = argument;
    o->cluster->chores_thread = o->chores_thread;
    o->cluster->chores_due_ms = clock_coarse_ms() + CHORES_MS;
}

static cluster *cluster_connect(const queue_options *options, error *err) {
    cluster *c = calloc(1, sizeof *c);
    if (!c) {
        error_no_memory(err);
        return NULL;
    }
    queue_init(&c->queue, &BACKEND, (queue_traits){.name = "jetstream", .durable = true, .shared = true},
               options);
    pthread_mutex_init(&c->survey_lock, NULL);
    if (!random_bytes(&c->node, sizeof c->node)) c->node = (int64_t)random_seed();
    c->tick.fire = on_tick;
    c->admit.run = postings_admit;
    c->chores.run = do_chores;
    c->chores_done.run = on_chores_done;
    c->courier.question = room_answer;
    if (streams_name(options->name ? options->name : "weir", c->streams, err) &&
        (c->thread = loop_thread_create("weir-jetstream", err))) {
        c->courier.loop = loop_thread_loop(c->thread);
        loop_call(c->courier.loop, connect_on_loop, &(opening){c, options, .err = err});
    }
    if (c->courier.client) return c;
    cluster_free(c);
    return NULL;
}

queue *jetstream_queue_open(const queue_options *options, error *err) {
    cluster *c = cluster_connect(options, err);
    if (!c) return NULL;
    opening o = {c};
    if (cluster_set_up(c, options->replicas, err) &&
        (o.chores_thread = task_thread_create("weir-chores", err))) {
        c->queue.healthy = true;
        loop_call(c->courier.loop, begin_chores, &o);
        return &c->queue;
    }
    close_queue(&c->queue);
    return NULL;
}
