/* A runtime's life: its set-up, what the first load opens, its start, and its end. */
#include "embed/runtime.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "admin/admin_socket.h"
#include "queue/admin.h"

enum { LOCK_PATIENCE_MS = 2000 };

const char *weir_version(void) {
    return WEIR_BUILD_VERSION;
}

bool runtime_result(bool ok, const error *err, weir_error *out) {
    if (!ok && out) snprintf(out->message, sizeof out->message, "%s", err->message);
    return ok;
}

bool runtime_in_setup(const weir *w, error *err) {
    return !w->engine || error_set(err, ERROR_INVALID, "this must come before the first load");
}

static bool is_given(const char *argument, const char *what, error *err) {
    return argument || error_set(err, ERROR_INVALID, "%s is needed", what);
}

/* A callback that waited for its own worker would wait for ever. */
static bool may_block(const weir *w, error *err) {
    bool in_callback = w->engine && engine_runs_here(w->engine) && (!w->lent_loop || w->in_callback);
    return !in_callback || error_set(err, ERROR_INVALID, "this call blocks, so a callback cannot make it");
}

weir *weir_create(void) {
    weir *w = calloc(1, sizeof *w);
    if (!w) return NULL;
    settings_init(&w->settings);
    w->data_dir_lock = -1;
    return w;
}

bool weir_set(weir *runtime, const char *option, const char *value, weir_error *out) {
    error err;
    bool ok = is_given(option, "an option", &err) && runtime_in_setup(runtime, &err) &&
              settings_set(&runtime->settings, option, value ? value : "", &err);
    return runtime_result(ok, &err, out);
}

static void pass_log_on(void *context, log_level level, const char *message) {
    const weir *w = context;
    w->log_callback(w->log_context, log_level_name(level), message);
}

bool weir_use_log(weir *runtime, weir_log_callback *callback, void *context, weir_error *out) {
    error err;
    if (!runtime_in_setup(runtime, &err)) return runtime_result(false, &err, out);
    runtime->log_callback = callback;
    runtime->log_context = context;
    runtime->settings.log.output = callback ? pass_log_on : NULL;
    runtime->settings.log.context = runtime;
    return true;
}

bool weir_use_loop(weir *runtime, struct uv_loop_s *host_loop, weir_error *out) {
    error err;
    if (!runtime_in_setup(runtime, &err)) return runtime_result(false, &err, out);
    runtime->host_loop = host_loop;
    return true;
}

static const char *queue_kind(const weir *w) {
    return w->settings.queue ? w->settings.queue : "disk";
}

static bool lock_data_dir(weir *w, error *err) {
    bool needed = strcmp(queue_kind(w), "disk") == 0;
    const char *path = w->settings.data_dir ? w->settings.data_dir : needed ? "weir-data" : NULL;
    if (!path) return true;
    bool in_use = false;
    w->data_dir_lock = admin_socket_lock_directory(path, LOCK_PATIENCE_MS, &in_use, err);
    if (w->data_dir_lock >= 0) w->data_dir = path;
    if (w->data_dir || needed || in_use) return w->data_dir != NULL;
    log_write(w->log, LOG_LEVEL_WARN,
              "%s; running without a data directory, so commands such as weir status cannot reach it",
              err->message);
    return true;
}

static bool open_queue(weir *w, error *err) {
    queue_options options = {.kind = queue_kind(w),
                             .data_dir = w->data_dir,
                             .name = w->settings.queue_name,
                             .replicas = w->settings.queue_replicas,
                             .security = {w->settings.queue_creds, w->settings.queue_ca,
                                          w->settings.queue_cert, w->settings.queue_key},
                             .log = w->log};
    w->queue = queue_open(&options, err);
    return w->queue != NULL;
}

static bool open_engine(weir *w, error *err) {
    const settings *s = &w->settings;
    if (w->host_loop && s->workers > 1)
        return error_set(err, ERROR_INVALID, "a host's loop runs one worker, not %zu", s->workers);
    if (w->host_loop && !(w->lent_loop = loop_create(w->host_loop, err))) return false;
    if (!(w->taps = tap_set_create(err))) return false;
    engine_options options = {.listen = s->listen,
                              .tls_cert = s->tls_cert,
                              .tls_key = s->tls_key,
                              .data_dir = w->data_dir,
                              .workers = s->workers,
                              .jit = s->jit,
                              .unsafe = s->unsafe,
                              .queue = w->queue,
                              .log = w->log,
                              .observer = tap_set_observer(w->taps),
                              .loop = w->lent_loop};
    offers_connect(w, &options);
    w->engine = engine_create(&options, err);
    return w->engine != NULL;
}

static void close_parts(weir *w) {
    engine_free(w->engine);
    tap_set_free(w->taps);
    if (w->queue) queue_close(w->queue);
    loop_close(w->lent_loop);
    if (w->data_dir_lock >= 0) close(w->data_dir_lock);
    logger_free(w->log);
    w->engine = NULL;
    w->taps = NULL;
    w->queue = NULL;
    w->lent_loop = NULL;
    w->data_dir = NULL;
    w->data_dir_lock = -1;
    w->log = NULL;
}

static bool open_parts(weir *w, error *err) {
    if (w->stopped) return error_set(err, ERROR_INVALID, "the runtime has been stopped");
    if (!settings_check(&w->settings, err)) return false;
    w->log = logger_create(&w->settings.log, err);
    if (w->log && lock_data_dir(w, err) && open_queue(w, err) && open_engine(w, err)) return true;
    close_parts(w);
    return false;
}

bool weir_load_file(weir *runtime, const char *path, weir_error *out) {
    error err;
    if (!is_given(path, "a path", &err) || !may_block(runtime, &err)) return runtime_result(false, &err, out);
    /* Looked for first, so that a mistyped name leaves no data directory behind. */
    bool ready =
        runtime->engine || ((access(path, R_OK) == 0 || error_errno(&err, errno, "cannot read %s", path)) &&
                            open_parts(runtime, &err));
    return runtime_result(ready && engine_load(runtime->engine, path, NULL, &err), &err, out);
}

bool weir_load_string(weir *runtime, const char *path, const char *source, weir_error *out) {
    error err;
    slice text = slice_of(source);
    bool ready = is_given(source, "a pipeline's source", &err) && may_block(runtime, &err) &&
                 (runtime->engine || open_parts(runtime, &err));
    return runtime_result(ready && engine_load(runtime->engine, path ? path : "pipeline.lua", &text, &err),
                          &err, out);
}

static bool may_ask_engine(const weir *w, error *err) {
    return w->engine ? may_block(w, err) : error_set(err, ERROR_INVALID, "no pipeline is loaded");
}

bool weir_reload(weir *runtime, weir_error *out) {
    error err;
    return runtime_result(may_ask_engine(runtime, &err) && engine_reload(runtime->engine, &err), &err, out);
}

static void announce(const weir *w) {
    queue_traits traits = queue_traits_of(w->queue);
    const char *address = engine_address(w->engine);
    const char *place = traits.durable && !traits.shared ? w->data_dir : NULL;
    log_write(w->log, LOG_LEVEL_INFO, "%s%s with the %s queue%s%s%s", *address ? "listening on " : "started",
              address, traits.name, place ? " in " : "", place ? place : "",
              traits.durable ? "" : " (accepted events do not survive a crash)");
}

static admin_subject subject_of(const weir *w) {
    return (admin_subject){.queue = w->queue, .engine = w->engine, .drained = w->drained};
}

static bool open_admin(weir *w, error *err) {
    if (w->admin || (!w->data_dir && !w->settings.metrics)) return true;
    admin_server_options options = {.subject = subject_of(w),
                                    .taps = w->taps,
                                    .data_dir = w->data_dir,
                                    .metrics = w->settings.metrics,
                                    .log = w->log};
    w->admin = admin_server_create(&options, err);
    return w->admin != NULL;
}

static bool start(weir *w, error *err) {
    if (w->started || w->stopped) return error_set(err, ERROR_INVALID, "a runtime starts only once");
    if (w->settings.watch && !w->watcher && !(w->watcher = watcher_create(w->engine, err))) return false;
    if (!open_admin(w, err) || !engine_start(w->engine, err)) return false;
    w->started = true;
    announce(w);
    return true;
}

bool weir_start(weir *runtime, weir_error *out) {
    error err;
    return runtime_result(may_ask_engine(runtime, &err) && start(runtime, &err), &err, out);
}

const char *weir_address(const weir *runtime) {
    return runtime->started ? engine_address(runtime->engine) : "";
}

char *weir_status(weir *runtime, weir_error *out) {
    error err;
    buffer json = {0};
    admin_subject subject = subject_of(runtime);
    char *text = NULL;
    bool ok = may_ask_engine(runtime, &err) &&
              admin_perform(&subject, &(admin_request){.verb = ADMIN_STATUS}, &json, &err) &&
              ((text = slice_dup(buffer_slice(&json))) || error_no_memory(&err));
    buffer_free(&json);
    runtime_result(ok, &err, out);
    return text;
}

void weir_free_text(char *text) {
    free(text);
}

typedef struct {
    logger *log;
    bool durable;
    uint64_t left;
} leftovers;

static void report_leftovers(void *context, const queue_stats *stats) {
    leftovers *sum = context;
    const char *name = queue_destination_name(stats->destination).ptr;
    sum->left += stats->backlog;
    if (stats->backlog)
        log_write(sum->log, sum->durable ? LOG_LEVEL_INFO : LOG_LEVEL_ERROR, "\"%s\": %llu left, %s", name,
                  (unsigned long long)stats->backlog,
                  sum->durable ? "kept in the queue" : "lost with the memory queue");
    if (stats->dead && !sum->durable)
        log_write(sum->log, LOG_LEVEL_WARN,
                  "\"%s\": %llu in the dead-letter store, which ends with the memory queue", name,
                  (unsigned long long)stats->dead);
}

static void halt(weir *w, int64_t timeout_ms) {
    if (atomic_exchange(&w->stopped, true)) return;
    watcher_free(w->watcher);
    w->watcher = NULL;
    admin_server_end_reloads(w->admin);
    engine_drain(w->engine, timeout_ms);
    w->drained = true;
    admin_server_free(w->admin);
    w->admin = NULL;
}

bool weir_stop(weir *runtime, int64_t timeout_ms, uint64_t *left, weir_error *out) {
    error err;
    if (left) *left = 0;
    if (!may_block(runtime, &err)) return runtime_result(false, &err, out);
    if (!runtime->engine) {
        runtime->stopped = true;
        return true;
    }
    log_write(runtime->log, LOG_LEVEL_INFO, "draining");
    halt(runtime, timeout_ms < 0 ? runtime->settings.drain_ms : timeout_ms);

    leftovers sum = {.log = runtime->log, .durable = queue_traits_of(runtime->queue).durable};
    /* A queue that cannot be counted is a durable one, and has lost nothing by it. */
    if (queue_visit_stats(runtime->queue, report_leftovers, &sum, &err))
        log_write(runtime->log, LOG_LEVEL_INFO, "stopped with %llu event%s left",
                  (unsigned long long)sum.left, sum.left == 1 ? "" : "s");
    else
        log_write(runtime->log, LOG_LEVEL_WARN, "stopped, but cannot count what is left: %s", err.message);
    if (left) *left = sum.left;
    bool ok = sum.durable || !sum.left ||
              error_set(&err, ERROR_UNAVAILABLE, "%llu %s lost", (unsigned long long)sum.left,
                        sum.left == 1 ? "event in memory was" : "events in memory were");
    return runtime_result(ok, &err, out);
}

void weir_free(weir *runtime) {
    if (!runtime) return;
    if (runtime->engine) halt(runtime, 0);
    close_parts(runtime);
    offers_free(runtime);
    settings_free(&runtime->settings);
    free(runtime);
}
