/* What became of the events of one request: read from the response, and written for people or as JSON. */
#pragma once

#include "event/decode.h"
#include "event/file.h"
#include "event/statuses.h"
#include "http/client.h"

/* All that it points to is in `memory`, in the events or in the response. */
typedef struct {
    arena *memory;
    const event_file_entry *events;
    size_t first, count; /* `first` is the position of these events among all that are sent. */

    int status;             /* The response's, or 0 without one. */
    event_status *statuses; /* For each event; 0 when its fate is unknown. */
    event_message replies;
    const char *replies_error; /* Why what claimed to be replies could not be read. */
} send_report;

/* With the first four fields set, notes each event's id and source. These three fail only for want of
 * memory. */
bool send_report_start(send_report *report, error *err);

bool send_report_response(send_report *report, const http_response *response, bool batch,
                          const decode_options *decoding, error *err);

/* Fails every event, without a response. */
bool send_report_failure(send_report *report, const char *cause, error *err);

size_t send_report_count_failed(const send_report *report);

void send_report_write_text(const send_report *report, bool colour, buffer *out);

/* One line: {"status":207,"statuses":[{"index":0,"id":"a","source":"/s","status":202}],"replies":[]} */
void send_report_write_json(const send_report *report, buffer *out);
