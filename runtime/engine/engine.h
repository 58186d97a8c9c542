/* A whole runtime: the queue, the workers, and the pipeline that they run.
 *
 * The normal sequence: create, load, start; load again for each reload; drain; free. The calls may block,
 * and are for any thread but a worker's own, unless they say otherwise. A thread that lent its loop may
 * make them too. */
#pragma once

#include "delivery/sink.h"
#include "engine/host_sink.h"
#include "ingress/ingress.h"

typedef struct engine engine;

/* Hears of events on the workers' threads, while engine_observe has turned it on. */
typedef struct {
    void (*event)(void *context, const event_outcome *outcome);
    /* See sink_context. */
    void (*attempt)(void *context, slice sink, slice record, const char *outcome, int status);
    void *context;
} engine_observer;

/* All that it points to outlives the engine. */
typedef struct {
    const char *listen; /* NULL for no listener. */
    const char *tls_cert, *tls_key;
    const char *data_dir; /* NULL for none. The caller has locked it. */
    size_t workers;
    bool jit, unsafe, stub_env;

    queue *queue;
    logger *log;
    script_host host;
    host_sinks host_sinks;
    engine_observer observer;

    /* Replacements, each NULL for the real thing. */
    loop *loop; /* The only worker runs here, real or virtual, rather than on a thread of its own. */
    http_client *client;
    blob_memory *blobs;
    const char *(*get_env)(void *context, const char *name);
    void *env_context;
} engine_options;

engine *engine_create(const engine_options *options, error *err);

/* Loads a pipeline into a fresh Lua state for each worker. Only if all are whole do the workers switch to
 * it; when this returns they have. With `text`, that stands in for the file at `path`. */
bool engine_load(engine *e, const char *path, const slice *text, error *err);

/* Loads the last pipeline again, and logs how it went. */
bool engine_reload(engine *e, error *err);

/* Whether a file that the last load read, or looked for, has changed since and is at rest now. Call it
 * at intervals: a change is reported when two calls in a row find it. */
bool engine_files_changed(engine *e);

/* After a load: opens the listener, and begins to deliver. Before it, submitted events only commit. */
bool engine_start(engine *e, error *err);

/* "http://127.0.0.1:8080", or "" without a listener. */
const char *engine_address(const engine *e);

/* From any thread, a worker's too: see ingress_submit. The arguments are copied. The answer comes on a
 * worker's thread, never inside the call, and not at all when this fails. */
bool engine_submit(engine *e, slice path, slice json, responder reply, error *err);

/* From any thread. Whether it is a worker's. */
bool engine_runs_here(const engine *e);

/* For an engine on a lent loop, on that loop's thread: the ingress and the plan of its worker. */
ingress *engine_ingress(engine *e);
plan *engine_plan(engine *e);

void engine_observe(engine *e, bool on);

/* Has the destination's sink give back what it fetched and has not sent, and waits until it has. */
void engine_recall(engine *e, queue_destination *destination);

/* ---- Reports. Never block. ---- */

typedef struct {
    uint64_t generation; /* Of the pipeline: 1 for the first, and one more for each that replaced it. */
    uint64_t failed_reloads;
    int64_t started_ms, loaded_ms;
    size_t workers;
    uint64_t connections, buffered_bytes, lua_bytes;
    bool draining;
    ingress_report received; /* Events from outside. */
    ingress_report internal; /* Emits, routed replies, and the callbacks of joins and timers. */
} engine_report;

void engine_read_report(engine *e, engine_report *out);

typedef enum { DESTINATION_SINK, DESTINATION_JOIN, DESTINATION_PIPELINE } destination_kind;

/* The report of a destination, which lasts as long as the engine. NULL if no version declared it. */
sink_report *engine_destination_report(engine *e, const queue_destination *destination,
                                       destination_kind *kind);

/* The counters of weir.count, as Prometheus text. */
void engine_render_counts(engine *e, buffer *out);

/* ---- Stopping ---- */

/* Stops taking requests, and finishes those begun and the deliveries in flight; with a queue that is not
 * durable, its whole backlog. What is unfinished after `patience_ms` is answered with 503, or stays in the
 * queue. Every submission has been answered when this returns. */
void engine_drain(engine *e, int64_t patience_ms);

/* Waits until `ready`, while keeping a lent loop turning if this is its thread. False after the deadline,
 * which is on clock_steady_ns. */
bool engine_await(engine *e, bool (*ready)(void *context), void *context, uint64_t deadline_ns);

/* Drains with no patience, unless that has been done. */
void engine_free(engine *e);
