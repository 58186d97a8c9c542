/* A loaded pipeline: one Lua state, its declarations, and the jobs that run in it.
 *
 * A script is loaded on any thread, with no effect on the world, so a version that turns out broken
 * costs nothing. It is then started on the worker that keeps it, and used only there. It lives for as
 * long as its plan is held; loading gives the caller the first hold, and each job takes its own. */
#pragma once

#include "base/log.h"
#include "outbox/outbox.h"
#include "plan/plan.h"

typedef struct script script;

/* What the host program offers. Calls come on workers' threads, and do not yield. */
typedef struct {
    bool (*has_function)(void *context, slice name);
    bool (*call_function)(void *context, slice name, slice json, buffer *result_json, error *err);
    bool (*has_sink)(void *context, slice name);
    void *context;
} script_host;

typedef struct {
    const char *path; /* Of the pipeline. It and all that it loads come through `read_file`. */
    /* Files are read only while loading, but handlers may ask for variables too, so `env_context` outlives
     * the script. An unset variable is NULL. Without these, it reads the disk and the process's environment.
     */
    bool (*read_file)(void *context, const char *path, buffer *out, error *err);
    const char *(*get_env)(void *context, const char *name);
    void *context, *env_context;
    bool jit, unsafe, stub_env;
    bool quiet; /* Another worker has loaded this version already, so the top level logs nothing. */

    /* These outlive the script. */
    queue *queue; /* For its destinations' handles, and its traits. */
    logger *log;
    const virtual_clock *clock;
    struct watchdog *watchdog;
    struct store_registry *stores;
    struct count_registry *counts;
    script_host host; /* Zeroed when there is none. */
} script_options;

/* The error reads "file:line: cause". */
script *script_load(const script_options *options, error *err);

plan *script_plan(script *s);

/* For `weir check`: a JSON object with "routes" (kind, match, target, file, line) in file order, and
 * "services" and "stores". No secret is in it. */
void script_describe(script *s, buffer *json);

/* Makes it this version's turn: stores take their new settings. What it is given outlives it. */
void script_start(script *s, loop *l, http_client *client, blob_context *blobs);

/* Its memory stays full although nothing runs in it. The engine then loads a fresh one. */
bool script_worn_out(const script *s);

/* What goes with the 503 of an event that finds no room. */
#define SCRIPT_SHORT_OF_MEMORY "the pipeline is short of memory"
enum { SCRIPT_SHORT_OF_MEMORY_RETRY_MS = 1000 };

/* What counts towards its memory budget. */
size_t script_memory(const script *s);

/* ---- Jobs ---- */

typedef enum {
    SCRIPT_ROUTE,   /* `event` goes through before, on, joins and otherwise. */
    SCRIPT_WEBHOOK, /* The webhook's function runs on `request`, and hands its events to the outbox. */
    SCRIPT_TIMER,
    SCRIPT_COMPLETE, /* A join's callback on `group`. */
    SCRIPT_EXPIRED,
} script_job_kind;

typedef struct {
    slice method, path, query;
    header_list headers;
    slice body;
} script_request;

/* One transaction's worth of Lua. The caller owns it, zeroes it, and keeps its inputs alive until
 * script_job_end. */
typedef struct script_job {
    script_job_kind kind;
    outbox *outbox; /* Its `path` is the request path. Cleared when the job fails. */
    union {
        const event *event;
        struct {
            const plan_webhook *webhook;
            const script_request *request;
        };
        const plan_timer *timer;
        struct {
            const plan_join *join;
            const queue_item *group; /* Each entry's body is a record. */
        };
    };
    void (*done)(struct script_job *);

    /* The result. Its texts last until script_job_end. */
    int status;             /* 202 when the outputs are to commit; otherwise the failure. */
    bool dropped;           /* A handler returned weir.drop. */
    bool unmatched;         /* No route wanted it. */
    bool crashed;           /* An error or a spent budget, which has been logged. */
    int64_t retry_after_ms; /* With weir.retry. */
    const char *reason;     /* For the sender: never a script's error, file or line. */
    const char *detail;     /* For the operator: the script's own message. */

    /* The script's own. */
    struct {
        script *script;
        void *running;
        size_t charged;
        char *texts;
    } internal;
} script_job;

/* True if the job is finished. False if it waits for something: then `done` runs once, later. A finished
 * job has stored what its claim checks offloaded, or else it has failed with 503. */
bool script_job_run(script *s, script_job *job);

/* When the outputs have committed or are discarded; until then they count towards the memory budget.
 * On a job that is still waiting, this cancels it, and `done` does not run. Takes a job that never ran. */
void script_job_end(script_job *job);

/* Runs a webhook's `respond` to its end. `statuses` is the JSON list. Appends the body, and checked header
 * lines. A failure has been logged. */
bool script_respond(script *s, const plan_webhook *webhook, const script_request *request, slice statuses,
                    int *status, buffer *body, buffer *headers);
