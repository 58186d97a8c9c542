/* The engine and its workers: what this folder's files share. */
#pragma once

#include "base/map.h"
#include "engine/engine.h"
#include "engine/sources.h"
#include "http/listener.h"
#include "http/server.h"

/* A destination that some version has declared. One worker works on it, for as long as the engine lasts. */
typedef struct {
    map_entry entry;
    queue_destination *destination;
    _Atomic destination_kind kind;
    size_t owner;
    sink_report report;
} station;

typedef struct worker {
    engine *engine;
    size_t index;
    loop *loop;
    loop_thread *thread; /* NULL when the loop is lent. */

    /* The version in use. */
    plan *plan;
    sources *sources;
    uint64_t generation;
    task renewal;
    _Atomic uint64_t lua_bytes;
    timer measure;

    http_client *client, *host_client;
    http_server *server;
    http_server *late_server; /* Tells those who connect during a drain that they are too late. */
    tls_context *tls;
    bool server_busy;

    blob_context blobs;
    outbox_context outboxes;
    sink_context sinks;
    ingress *ingress;
    ingress_report received, internal;
    uint64_t random;

    bool delivering, draining;
    list outlets;
    timer reconcile_again;
    list ticks;              /* The first worker's. */
    struct sweeper *sweeper; /* Likewise. */
} worker;

struct engine {
    engine_options options;
    struct watchdog *watchdog;
    struct store_registry *stores;
    struct count_registry *counts;
    lineage *lineage;
    task_thread *blob_thread;
    http_limits limits;
    _Atomic int observed;

    worker *workers;
    size_t worker_count; /* Those that have been set up. */

    http_listener *listener; /* These two are the first worker's. */
    size_t next_connection;
    char address[96];

    pthread_mutex_t load_lock; /* One load at a time; guards the two below. */
    sources *current, *attempted;
    _Atomic uint64_t generation, failed_reloads;
    _Atomic int64_t started_ms, loaded_ms;

    pthread_mutex_t lock; /* Guards the three below. */
    map stations;
    size_t next_submission;
    _Atomic bool draining;
    _Atomic size_t submitted_bytes; /* Of submissions that are not yet answered. */
};

/* ---- worker.c ---- */

/* On failure, worker_close still frees what was made. */
bool worker_open(worker *w, error *err);
void worker_close(worker *w);

/* Makes its deliveries, timers and sweeping fit its plan. */
void worker_reconcile(worker *w);

/* Runs a function on the worker's thread, and waits for it. */
void worker_call(worker *w, void (*function)(worker *, void *argument), void *argument);
bool worker_try(worker *w, bool (*function)(worker *, error *), error *err);
void workers_call(engine *e, void (*function)(worker *, void *argument), void *argument);

/* ---- serve.c ---- */

bool serve_open(worker *w, error *err);
bool serve_listen(worker *first, error *err);
void serve_drain(worker *w);
void serve_close(worker *w);

/* ---- version.c ---- */

/* After a job has failed with a 5xx: replaces the worker's Lua state, soon, if it is worn out. */
void version_check_wear(worker *w);

/* ---- stations.c ---- */

/* NULL if no version has declared it. Any thread. */
station *station_find(engine *e, const queue_destination *destination);
bool stations_declare(engine *e, const plan *p, error *err);
void stations_free(engine *e);

/* ---- outlets.c ---- */

/* Starts, updates and stops the sinks and inlets that this worker owns, to fit its plan. */
void outlets_reconcile(worker *w);
void outlets_hurry(worker *w);
void outlets_abort(worker *w);

/* ---- schedule.c ---- */

/* Starts, moves and stops the timers of weir.every to fit the plan; all of them once it is draining. */
void schedule_reconcile(worker *w);
void schedule_abort(worker *w);

/* ---- sweeper.c ---- */

/* Removes expired blobs from time to time, on a thread of its own, if the plan has directory stores. */
void sweeper_reconcile(worker *w);

/* Asks it to stop, and frees it if it has. */
bool sweeper_stop(worker *w);
