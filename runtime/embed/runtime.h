/* What stands behind a `weir *`: what this folder's files share. */
#pragma once

#include "admin/admin_server.h"
#include "embed/settings.h"
#include "embed/watcher.h"
#include "engine/engine.h"
#include "weir.h"

/* A function or a sink of the host's. */
typedef struct offer {
    struct offer *next;
    weir_function *function;
    weir_sink *sink;
    void *context;
    char name[];
} offer;

struct weir {
    settings settings;
    offer *offers;
    weir_log_callback *log_callback;
    void *log_context;
    struct uv_loop_s *host_loop;

    /* From the first load on. */
    logger *log;
    const char *data_dir; /* NULL when it has none. */
    int data_dir_lock;
    queue *queue;
    loop *lent_loop;
    tap_set *taps;
    engine *engine;
    bool in_callback; /* On the lent loop, whose thread alone uses this. */

    /* From the start on. */
    watcher *watcher;
    admin_server *admin;
    _Atomic bool started, stopped, drained;
};

/* Copies the message to `out` unless `ok`, which it returns. */
bool runtime_result(bool ok, const error *err, weir_error *out);

/* Fails once the first load has fixed the set-up. */
bool runtime_in_setup(const weir *w, error *err);

/* Goes before and after each callback but the log. */
static inline void runtime_mark_callback(weir *w, bool running) {
    if (w->lent_loop) w->in_callback = running;
}

/* Gives the engine the host's functions and sinks. */
void offers_connect(weir *w, engine_options *options);
void offers_free(weir *w);
