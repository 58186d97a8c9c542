/* One request to a trial, its answer, and what became of each of its events. The trial owns it. */
#pragma once

#include "trial/trial.h"

typedef struct trial_output {
    struct trial_output *next;
    queue_destination *destination; /* NULL for a reply to the caller. */
    slice record;
    slice key;
    int64_t delay_ms;
} trial_output;

typedef struct trial_outcome {
    struct trial_outcome *next;
    slice id, source, type;
    event_fate fate;
    int status;
    slice detail, drop_reason; /* See event_outcome. */
    trial_output *outputs;
} trial_outcome;

typedef struct trial_outcomes {
    trial_outcome *first, *last;
    bool incomplete; /* Memory ran out. */
    arena memory;
} trial_outcomes;

typedef struct {
    /* The rest is to be read once this is set. With no memory for them, the status is 503. */
    bool answered;
    int status;
    slice header_lines, body;
    const trial_outcome *outcomes; /* In the request's order. None when it failed before it had events. */

    /* Private. */
    trial *trial;
    list_link link;
    trial_outcomes *kept;
    arena memory;
} visit;

/* As if over HTTP. The request is copied. NULL when memory runs out. */
visit *visit_post(trial *t, const script_request *request);

/* As ingress_submit: past tokens, and also where only webhooks are open. */
visit *visit_submit(trial *t, slice path, slice json);

/* Once it is answered, and the loop's turn is over. */
void visit_free(visit *v);

/* For trial.c. */
void visits_note_outcome(trial *t, const event_outcome *outcome);
void visits_free(trial *t);
