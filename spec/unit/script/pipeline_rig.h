/* A pipeline on a virtual loop, with the memory queue, blobs in memory, and an HTTP client whose calls the
 * test answers. The pipeline is the file p.lua, and its first line already has `weir`. */
#pragma once

#include "script/script.h"
#include "unit.h"

typedef struct {
    /* Set before loading. */
    const char *const *variables; /* Pairs of a name and its value, ending in NULL. */
    script_options options;

    script *script;
    plan *plan;
    error problem;
    virtual_clock clock;
    loop *loop;
    buffer source, log, text;
    blob_context blobs;
    outbox_context outboxes;
    http_client client;
    list calls; /* Those that are running. */
} pipeline;

typedef struct {
    pipeline *pipeline;
    script_job job;
    outbox box;
    arena memory;
    event event;
    bool finished;
} trial;

/* Returns the load error, or "". Loading again replaces the script. */
const char *pipeline_try(pipeline *p, const char *source);
void pipeline_load(pipeline *p, const char *source);
void pipeline_close(pipeline *p);

/* The call that has been running longest, or NULL. */
http_call *pipeline_call(pipeline *p);
void pipeline_answer(pipeline *p, int status, const char *body);

/* Readies an event with id "e1", source "/s" and the given type, posted to "/in". `members` are further
 * JSON members, or NULL. */
void trial_prepare(trial *t, pipeline *p, const char *type, const char *members);
void trial_run(trial *t);
void trial_route(trial *t, pipeline *p, const char *type, const char *members);
void trial_end(trial *t);

/* For a failure, its status and detail. Otherwise the outputs as "destination:type=data", apart by spaces. */
const char *trial_outcome(trial *t);

/* Routes one event, and returns its outcome. */
const char *pipeline_route(pipeline *p, const char *type, const char *members);

/* Runs `body` as a handler with the argument `ev`, and returns the outcome. */
const char *pipeline_handle(pipeline *p, const char *body, const char *members);
