#include "embed/watcher.h"

#include <stdlib.h>

enum { LOOK_EVERY_MS = 125 };

struct watcher {
    engine *engine;
    loop_thread *thread;
    timer look;
    task begin, end;
    _Atomic bool ended;
};

static void on_look(timer *t) {
    watcher *w = CONTAINER_OF(t, watcher, look);
    error logged;
    if (engine_files_changed(w->engine)) engine_reload(w->engine, &logged);
    timer_start(loop_thread_loop(w->thread), t, LOOK_EVERY_MS);
}

static void on_begin(task *t) {
    watcher *w = CONTAINER_OF(t, watcher, begin);
    timer_start(loop_thread_loop(w->thread), &w->look, LOOK_EVERY_MS);
}

static void on_end(task *t) {
    watcher *w = CONTAINER_OF(t, watcher, end);
    timer_stop(loop_thread_loop(w->thread), &w->look);
    w->ended = true;
}

watcher *watcher_create(engine *e, error *err) {
    watcher *w = malloc(sizeof *w);
    if (!w) {
        error_no_memory(err);
        return NULL;
    }
    *w = (watcher){.engine = e, .look.fire = on_look, .begin.run = on_begin, .end.run = on_end};
    w->thread = loop_thread_create("weir-watcher", err);
    if (!w->thread) {
        free(w);
        return NULL;
    }
    loop_post(loop_thread_loop(w->thread), &w->begin);
    return w;
}

static bool has_ended(void *context) {
    return ((watcher *)context)->ended;
}

void watcher_free(watcher *w) {
    if (!w) return;
    loop_post(loop_thread_loop(w->thread), &w->end);
    engine_await(w->engine, has_ended, w, UINT64_MAX);
    loop_thread_free(w->thread);
    free(w);
}
