/* One request on its way through ingress: what this folder's files share. */
#pragma once

#include "event/decode.h"
#include "ingress/ingress.h"

enum { MARK_SIZE = 16 };

/* One event of a request. */
typedef struct {
    struct intake *intake;
    event *event;
    script_job job;
    outbox outbox;
    bool waiting;
    bool bystander; /* It failed only because its atomic batch did. */

    event_fate fate;
    int status;
    const char *reason; /* For the sender; NULL on success. */
    int64_t retry_after_ms;
    char mark[MARK_SIZE];
} member;

typedef struct intake {
    ingress *ingress;
    list_link link;
    plan *plan;
    plan *renewed; /* The same version in a fresh Lua state, for the members that had not begun. */
    script_request request;
    responder reply;
    uint64_t began_ns, commit_began_ns;
    arena memory;

    event_mode mode;
    bool atomic;
    bool always_statuses;
    bool script_failed, state_was_full;
    member *members;
    size_t count, started, waiting;
    task resume;
    queue_commit commit;

    const plan_webhook *webhook;
    member *adapter; /* The job of the webhook's function. */
} intake;

struct ingress {
    ingress_options options;
    plan *plan;
    uint64_t next_ancestor;
    list busy, spare; /* Intakes. */
    size_t spare_bytes;
    list downloads;
    buffer lines, body, replies; /* For the answer being written. */
};

/* ---- intake.c ---- */

/* Routes these events, then commits and answers. */
void intake_route(intake *it, event_member *events, size_t count);

/* Ends it with an error for the whole request. */
void intake_refuse(intake *it, int status, slice header_lines, const char *cause);

void intake_end(intake *it);

void member_init(member *m, intake *it);
void member_take_result(member *m);
void member_fail(member *m, event_fate fate, int status, const char *reason);

static inline bool member_failed(const member *m) {
    return m->status >= 400;
}

/* ---- commit.c ---- */

/* Once every handler has ended: commits what may be, then answers and ends the intake. */
void intake_commit(intake *it);

void member_observe(const member *m);

/* ---- answer.c ---- */

void intake_answer(intake *it);

/* The status that the failed members give a request together, or 0 if none failed. */
int intake_failure_status(const intake *it);

/* Whether there were events, and none succeeded. */
bool intake_all_failed(const intake *it);

/* Appends the `statuses` body. `replies` is a JSON array, or empty. */
void intake_write_statuses(intake *it, slice replies, buffer *out);

/* Answers with the header lines in the ingress's buffer, and clears its buffers. */
void intake_send(intake *it, int status, slice body);

/* Answers with one member's failure. */
void member_answer_failure(const member *m);

/* ---- webhook.c ---- */

void webhook_take(intake *it);

/* Lets the script word the answer. */
void webhook_respond(intake *it);

/* ---- download.c ---- */

/* The directory store that is served under the path, or NULL. */
const blob_store *download_store_at(const plan *p, slice path);
void download_start(ingress *in, const blob_store *store, slice path, responder reply);
void download_abort_all(ingress *in);
