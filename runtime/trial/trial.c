#include "trial/trial.h"

#include <stdlib.h>

#include "trial/visit.h"

static bool open_parts(trial *t, error *err) {
    if (!(t->log = logger_create(&t->options.log, err))) return false;
    if (!(t->loop = loop_create_virtual(&t->clock, err))) return false;
    if (!(t->blobs = blob_memory_create(err))) return false;
    stage_init(&t->network, t->loop);
    t->queue = queue_open(&(queue_options){.kind = "memory", .clock = &t->clock, .log = t->log}, err);
    return t->queue != NULL;
}

trial *trial_create(const trial_options *options, error *err) {
    trial *t = calloc(1, sizeof *t);
    if (!t) {
        error_no_memory(err);
        return NULL;
    }
    t->options = *options;
    t->clock.now_ms = options->now_ms;
    if (open_parts(t, err)) return t;
    trial_free(t);
    return NULL;
}

void trial_free(trial *t) {
    if (!t) return;
    trial_stop(t);
    visits_free(t);
    if (t->queue) queue_close(t->queue);
    blob_memory_free(t->blobs);
    loop_close(t->loop);
    logger_free(t->log);
    free(t);
}

static void on_event(void *context, const event_outcome *outcome) {
    if (!outcome->internal) visits_note_outcome(context, outcome);
}

static void on_attempt(void *context, slice name, slice stored, const char *outcome, int status) {
    const trial_options *options = &((trial *)context)->options;
    if (options->attempt) options->attempt(options->context, name, stored, outcome, status);
}

static engine *make_engine(trial *t, error *err) {
    engine_options options = {.unsafe = t->options.unsafe,
                              .stub_env = t->options.stub_env,
                              .queue = t->queue,
                              .log = t->log,
                              .observer = {on_event, on_attempt, t},
                              .loop = t->loop,
                              .client = &t->network.client,
                              .blobs = t->blobs,
                              .get_env = t->options.get_env,
                              .env_context = t->options.context};
    engine *e = engine_create(&options, err);
    if (e) engine_observe(e, true);
    return e;
}

bool trial_load(trial *t, const char *path, const slice *text, error *err) {
    if (t->engine) return engine_load(t->engine, path, text, err);
    t->engine = make_engine(t, err);
    if (t->engine && engine_load(t->engine, path, text, err)) return true;
    trial_stop(t);
    return false;
}

void trial_stop(trial *t) {
    if (!t->engine) return;
    engine_free(t->engine);
    t->engine = NULL;
    queue_reclaim(t->queue);
}
