/* A whole engine that touches nothing: a virtual clock, the memory queue, blobs in memory, and a stage in
 * place of the network. `weir test`, `check` and `eval` run on it. For one thread.
 *
 * The normal sequence: create, load, start if it is to deliver; then begin visits (visit.h), turn the
 * loop, and settle the stage's calls. Nothing happens unless the owner turns the loop. */
#pragma once

#include "engine/engine.h"
#include "trial/stage.h"

typedef struct {
    int64_t now_ms;
    bool stub_env, unsafe;
    log_options log;

    /* Each may be NULL. See engine_options and engine_observer. */
    const char *(*get_env)(void *context, const char *name);
    void (*attempt)(void *context, slice sink, slice record, const char *outcome, int status);
    void *context;
} trial_options;

typedef struct {
    /* For the owner to use. `engine` is NULL until a load succeeds, and after a restart that failed. */
    loop *loop;
    stage network;
    queue *queue;
    blob_memory *blobs;
    engine *engine;

    /* Private. */
    trial_options options;
    virtual_clock clock;
    logger *log;
    list visits;
    struct trial_outcomes *gathering;
} trial;

trial *trial_create(const trial_options *options, error *err);

/* Also frees the visits that are left. Takes NULL. */
void trial_free(trial *t);

/* As engine_load: the first load, or a reload. */
bool trial_load(trial *t, const char *path, const slice *text, error *err);

/* Ends the engine without waiting for anything, so that the next load starts a new one. The queue and the
 * blobs stay. */
void trial_stop(trial *t);
