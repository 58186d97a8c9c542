/* What an operator's commands ask of weir. No I/O; safe on any thread.
 *
 * On the admin socket a request is an HTTP POST whose path is the verb and whose body is a form, such as
 * "/dlq/list" and "sink=orders&after=1000". The answer is a JSON object, or {"error":"cause"} under a
 * failure status. A field that the verb does not take is refused, so that a newer command cannot have an
 * older weir purge more than it meant. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

typedef enum {
    ADMIN_STATUS,
    ADMIN_RELOAD, /* {"generation":2} */

    /* Each deals with one page of the chosen letters, and answers {"count":3,"last":17,"more":true}.
     * The next page is the one `after` that `last`. A list also has "letters". */
    ADMIN_DLQ_LIST,
    ADMIN_DLQ_COUNT,
    ADMIN_DLQ_REPLAY,
    ADMIN_DLQ_PURGE,

    ADMIN_SINK_PAUSE,  /* {"sink":"a","paused":true,"backlog":3} */
    ADMIN_SINK_RESUME, /* The same. */
    ADMIN_SINK_PEEK,   /* {"backlog":3,"events":[...]} */
    ADMIN_SINK_MOVE,   /* {"count":3,"dead":0,"in_flight":0} */
    ADMIN_SINK_PURGE,  /* The same. */

    ADMIN_TAP_OPEN,  /* {"tap":1} */
    ADMIN_TAP_READ,  /* {"lines":[...],"skipped":0,"ended":false}, after a moment. */
    ADMIN_TAP_CLOSE, /* The same, at once and for the last time. */
} admin_verb;

/* An empty or zero field is absent. */
typedef struct {
    admin_verb verb;
    slice sink, to;
    slice type; /* A glob. */
    slice event_id;
    uint64_t status, since_ms;
    uint64_t after, up_to; /* Ids of letters. Replaying and purging need `up_to`. */
    uint64_t limit;
    uint64_t data; /* 1 for whole events. */
    uint64_t tap;
} admin_request;

const char *admin_request_path(const admin_request *request);
void admin_request_write_form(const admin_request *request, buffer *form);

/* The request's texts go into `a`. */
bool admin_request_parse(slice path, slice form, arena *a, admin_request *out, error *err);

/* How a failure's kind travels. */
int admin_status_of_error(error_kind kind);
error_kind admin_error_of_status(int status);
