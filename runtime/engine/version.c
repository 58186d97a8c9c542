/* Loads a version of the pipeline, and hands it to the workers.
 *
 * The caller's thread does the loading, so serving never waits for it. Nothing changes until every worker's
 * state has loaded. A worker switches between two callbacks: what it has begun holds the old plan, and
 * finishes on it. */
#include <stdlib.h>

#include "engine/parts.h"
#include "script/vm/store.h"

/* One worker's share of a version. */
typedef struct {
    plan *plan;
    sources *sources;
    tls_context *tls;
    uint64_t generation;
} edition;

static bool read_source(void *files, const char *path, buffer *out, error *err) {
    return sources_read(files, path, out, err);
}

static plan *load_plan(const engine *e, sources *files, bool quiet, error *err) {
    script_options options = {.path = sources_path(files),
                              .read_file = read_source,
                              .get_env = e->options.get_env,
                              .context = files,
                              .env_context = e->options.env_context,
                              .jit = e->options.jit,
                              .unsafe = e->options.unsafe,
                              .stub_env = e->options.stub_env,
                              .quiet = quiet,
                              .queue = e->options.queue,
                              .log = e->options.log,
                              .clock = loop_clock(e->workers->loop),
                              .watchdog = e->watchdog,
                              .stores = e->stores,
                              .counts = e->counts,
                              .host = e->options.host};
    script *s = script_load(&options, err);
    return s ? script_plan(s) : NULL;
}

/* Through the sources, so that a renewed certificate is watched like any other file. */
static tls_context *load_certificate(const engine *e, sources *files, error *err) {
    buffer cert = {0}, key = {0};
    tls_context *tls = NULL;
    if (sources_read(files, e->options.tls_cert, &cert, err) &&
        sources_read(files, e->options.tls_key, &key, err)) {
        tls = tls_server_create(buffer_slice(&cert), buffer_slice(&key), err);
        if (!tls) error_wrap(err, "%s", e->options.tls_cert);
    }
    buffer_free(&cert);
    buffer_free(&key);
    return tls;
}

/* Each destination has one owner, who must know of it. */
static bool check_agreement(const plan *a, const plan *b, const char *path, error *err) {
    bool same = a->sink_count == b->sink_count && a->join_count == b->join_count;
    for (size_t i = 0; same && i < a->sink_count; i++)
        same = plan_sink_for(b, a->sinks[i].destination) != NULL;
    for (size_t i = 0; same && i < a->join_count; i++)
        same = plan_join_for(b, a->joins[i].destination) != NULL;
    return same || error_set(err, ERROR_INVALID,
                             "%s declares other sinks or joins each time that it is loaded", path);
}

static bool load_editions(const engine *e, sources *files, edition *editions, error *err) {
    tls_context *tls = e->options.tls_cert ? load_certificate(e, files, err) : NULL;
    bool ok = tls || !e->options.tls_cert;
    for (size_t i = 0; ok && i < e->worker_count; i++) {
        editions[i] = (edition){.plan = load_plan(e, files, i > 0, err),
                                .sources = sources_retain(files),
                                .tls = tls_retain(tls),
                                .generation = e->generation + 1};
        ok = editions[i].plan &&
             (i == 0 || check_agreement(editions[0].plan, editions[i].plan, sources_path(files), err));
    }
    tls_release(tls);
    sources_seal(files);
    return ok && editions[0].plan;
}

static void edition_release(edition *ed) {
    plan_release(ed->plan);
    sources_release(ed->sources);
    tls_release(ed->tls);
}

static void use_plan(worker *w, plan *p) {
    plan *old = w->plan;
    w->plan = plan_hold(p);
    p->generation = w->generation;
    script_start(p->script, w->loop, w->client, &w->blobs);
    ingress_use(w->ingress, p);
    worker_reconcile(w);
    plan_release(old);
}

static void adopt(worker *w, void *argument) {
    edition *ed = (edition *)argument + w->index;
    /* Of two loads that overlap, the later one may get here first. */
    if (ed->generation > w->generation) {
        w->generation = ed->generation;
        sources_release(w->sources);
        w->sources = sources_retain(ed->sources);
        tls_release(w->tls);
        w->tls = tls_retain(ed->tls);
        if (w->server) http_server_set_tls(w->server, w->tls);
        use_plan(w, ed->plan);
    }
    edition_release(ed);
}

static void apply_limits(http_limits *to, const plan_limits *limits) {
    to->body = limits->body;
    to->headers = limits->headers;
    to->connections = limits->connections;
    to->buffered = limits->buffered;
    to->read_ms = limits->read_ms;
}

static void replace(sources **place, sources *files) {
    sources_retain(files);
    sources_release(*place);
    *place = files;
}

static bool prepare(engine *e, sources *files, edition *editions, error *err) {
    if (e->draining) return error_set(err, ERROR_UNAVAILABLE, "weir is stopping");
    replace(&e->attempted, files);
    if (!load_editions(e, files, editions, err) || !stations_declare(e, editions->plan, err)) return false;
    replace(&e->current, files);
    apply_limits(&e->limits, &editions->plan->limits);
    e->loaded_ms = loop_wall_ms(e->workers->loop);
    e->generation++;
    return true;
}

/* Takes over `files`. */
static bool load(engine *e, sources *files, error *err) {
    edition *editions = calloc(e->worker_count, sizeof *editions);
    pthread_mutex_lock(&e->load_lock);
    bool ok = editions ? prepare(e, files, editions, err) : error_no_memory(err);
    pthread_mutex_unlock(&e->load_lock);

    /* Without the lock, for which the thread of a lent loop may be waiting. */
    if (ok) workers_call(e, adopt, editions);
    for (size_t i = 0; !ok && editions && i < e->worker_count; i++)
        edition_release(&editions[i]);
    free(editions);
    sources_release(files);
    store_registry_prune(e->stores);
    return ok;
}

static bool load_and_report(engine *e, sources *files, error *err) {
    bool first = e->generation == 0;
    bool ok = files && load(e, files, err);
    if (first) return ok;
    unsigned long long generation = e->generation;
    if (ok) {
        log_write(e->options.log, LOG_LEVEL_INFO, "reloaded: version %llu is serving", generation);
        return true;
    }
    e->failed_reloads++;
    error_wrap(err, "reload refused, version %llu is still serving", generation);
    log_write(e->options.log, LOG_LEVEL_ERROR, "%s", err->message);
    return false;
}

bool engine_load(engine *e, const char *path, const slice *text, error *err) {
    return load_and_report(e, sources_create(path, text, err), err);
}

bool engine_reload(engine *e, error *err) {
    if (!e->generation) return error_set(err, ERROR_INVALID, "no pipeline is loaded");
    pthread_mutex_lock(&e->load_lock);
    sources *files = sources_again(e->current, err);
    pthread_mutex_unlock(&e->load_lock);
    return load_and_report(e, files, err);
}

bool engine_files_changed(engine *e) {
    pthread_mutex_lock(&e->load_lock);
    bool changed = e->attempted && sources_changed(e->attempted);
    pthread_mutex_unlock(&e->load_lock);
    return changed;
}

/* On the worker itself, so that the next event finds room. The sources are in memory. */
static void renew(task *t) {
    worker *w = CONTAINER_OF(t, worker, renewal);
    if (!script_worn_out(w->plan->script)) return;
    logger *log = w->engine->options.log;
    error err;
    plan *fresh = load_plan(w->engine, w->sources, true, &err);
    if (fresh && check_agreement(w->plan, fresh, sources_path(w->sources), &err)) {
        log_limited(
            log, LOG_LEVEL_WARN, SLICE(""),
            "the Lua state stayed full (limits.memory), so it was replaced; module-level locals start afresh");
        use_plan(w, fresh);
    } else {
        log_limited(log, LOG_LEVEL_ERROR, SLICE(""), "the Lua state is full and cannot be replaced: %s",
                    err.message);
    }
    plan_release(fresh);
}

void version_check_wear(worker *w) {
    w->renewal.run = renew;
    loop_defer(w->loop, &w->renewal);
}
