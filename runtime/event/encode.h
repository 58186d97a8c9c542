/* From events to bytes. Neither call checks the event (see event_check). Want of memory shows as the
 * buffer's `failed`. */
#pragma once

#include "event/event.h"
#include "event/header_value.h"

/* Appends the JSON object. What came in structured mode and was not changed keeps its place and its
 * spelling, so the text may span lines (see json_write_compact). */
void event_encode_structured(const event *ev, buffer *out);

/* Appends header lines: the `ce-` ones, content-type, traceparent and tracestate. `body` is as
 * event_data gives it. */
void event_encode_binary(event *ev, header_values style, buffer *lines, slice *body);

/* The steps of that: the lines for each attribute, and then the one for its `datacontenttype`. */
void encode_header(buffer *lines, slice name, slice text, header_values style);
void encode_content_type(buffer *lines, slice content_type, bool has_json);
