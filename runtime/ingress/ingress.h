/* From a request to its answer, on one worker's thread. It does not know how the request came: over
 * HTTP, from the host program, or from a test.
 *
 * The normal sequence (intake.c): decode the events, run each through the script, commit the outputs of
 * those that succeeded, and only then answer (answer.c). What needs no script is answered before the
 * body is read (screen.c). */
#pragma once

#include "base/metric.h"
#include "script/script.h"

typedef struct ingress ingress;

/* What became of an event. */
typedef enum {
    FATE_ACCEPTED,
    FATE_DROPPED,
    FATE_UNMATCHED,
    FATE_DUPLICATE,
    FATE_INVALID,
    FATE_REJECTED,    /* By the script, or with the rest of its atomic batch. */
    FATE_DEFERRED,    /* By weir.retry, or as the bystander of a full Lua state. */
    FATE_CRASHED,     /* A script's error, or a spent budget. */
    FATE_FULL,        /* A backlog had no room. */
    FATE_UNAVAILABLE, /* Storage failed. */
    FATE_COUNT,
} event_fate;

/* "accepted", "dropped" and so on. */
const char *event_fate_name(event_fate fate);

/* The fate of a finished job, as far as the script decides it. */
event_fate event_fate_of(const script_job *job);

/* Words why the queue refused a transaction, and returns the status for it: 429, 413 or 503. */
int refusal_explain(const queue *q, const queue_transaction *refused, error *why);

/* Any thread may read it. */
typedef struct {
    counter events[FATE_COUNT];
    counter requests, refused_requests, replies;
    histogram request_time, script_time, commit_time;
} ingress_report;

/* An event whose fate is settled, for observers. Valid during the call. */
typedef struct {
    const event *event; /* With FATE_INVALID, only its `id` and `source` may be read. */
    slice path;
    bool internal; /* It has no caller: it was emitted, or is a callback of a join or a timer. */
    event_fate fate;
    int status;
    const char *detail;      /* Why it failed, in the script's own words where there are any; or NULL. */
    const char *drop_reason; /* What weir.drop was given, or NULL. */
    const outbox *outputs;   /* What was committed. */
} event_outcome;

typedef struct {
    loop *loop;
    queue *queue;
    outbox_context *outboxes;
    logger *log;
    ingress_report *report;

    /* While `*observed` is not 0, `observe` hears of each event. */
    const _Atomic int *observed;
    void (*observe)(void *context, const event_outcome *outcome);
    /* A job has ended with a 5xx, so its Lua state may need replacing. */
    void (*after_failure)(void *context);
    void *context;
} ingress_options;

/* How an answer gets back. It is used exactly once, and borrows its arguments only for the call. */
typedef struct {
    void (*send)(void *context, int status, slice header_lines, slice body);
    void *context;
} responder;

ingress *ingress_create(const ingress_options *options, error *err);

/* When it is idle. */
void ingress_free(ingress *in);

/* Requests from now on run on this plan, which it holds. Those under way finish on theirs. */
void ingress_use(ingress *in, plan *p);

/* Answers at once, and returns true, if the head alone decides: probes, OPTIONS, a wrong method or
 * path, a missing token. While `draining`, it answers everything. */
bool ingress_screen(ingress *in, const script_request *head, bool draining, responder reply);

/* Screens a whole request and takes it. It may answer inside the call. The request's bytes stay alive
 * until the answer. */
void ingress_take(ingress *in, const script_request *request, responder reply);

/* Takes the host's JSON: one structured event or an array of them. No token is needed, and the answer's
 * body always lists the statuses, unless the text fails whole. */
void ingress_submit(ingress *in, slice path, slice json, responder reply);

/* Whether no request is under way. */
bool ingress_idle(const ingress *in);

/* Fails, with 503, every event that has yet to finish its handlers. Commits under way still end. */
void ingress_abort(ingress *in);

/* Answers {"error":"cause"}. */
void responder_error(responder reply, int status, slice header_lines, const char *cause);
