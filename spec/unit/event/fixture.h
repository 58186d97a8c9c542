/* Events to and from text, for tests. Everything lives in one arena until the program ends. */
#pragma once

#include "event/data.h"
#include "event/decode.h"
#include "event/encode.h"
#include "unit.h"

/* The required attributes, as JSON members and as header lines. */
#define MEMBERS "\"specversion\":\"1.0\",\"id\":\"a\",\"source\":\"/s\",\"type\":\"t\""
#define LINES "ce-specversion: 1.0\r\nce-id: a\r\nce-source: /s\r\nce-type: t\r\n"
#define STRUCTURED "content-type: " MEDIA_STRUCTURED "\r\n"
#define BATCH "content-type: " MEDIA_BATCH "\r\n"

extern arena memory;
extern error failure;

/* A cmocka group's teardown. */
int fixture_end(void **state);

/* A buffer that needs no freeing. It holds up to 8 KB. */
buffer fixture_buffer(void);

header_list headers_of(const char *lines);
json_path path_of(const char *text);

/* Decodes with a batch limit of 3 and a depth limit of 8. */
bool decode(const char *lines, slice body, header_values style, event_message *out);

/* These two must succeed. */
event from_binary(const char *lines, slice body);
event from_json(const char *text);

const char *json_of(const event *ev);
const char *lines_of(event *ev, header_values style);
slice data_of(event *ev);
