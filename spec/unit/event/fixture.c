#include "event/fixture.h"

arena memory;
error failure;

int fixture_end(void **state __attribute__((unused))) {
    arena_free(&memory);
    return 0;
}

buffer fixture_buffer(void) {
    return arena_buffer(&memory, 8192);
}

header_list headers_of(const char *lines) {
    header *items = arena_array(&memory, strlen(lines), sizeof *items);
    size_t count = 0;
    for (slice rest = slice_of(lines); rest.len; count++) {
        slice value = slice_cut(&rest, '\n');
        buffer name = arena_buffer(&memory, value.len);
        for (slice given = slice_trim(slice_cut(&value, ':')); given.len; given = slice_skip(given, 1))
            buffer_add_char(&name, ascii_lower(given.ptr[0]));
        items[count] = (header){buffer_slice(&name), slice_trim(value)};
    }
    return (header_list){items, count};
}

json_path path_of(const char *text) {
    json_path path = {0};
    json_step *steps = arena_array(&memory, JSON_PATH_MAX, sizeof *steps);
    assert_true(json_path_parse(slice_of(text), steps, &path, &failure));
    return path;
}

bool decode(const char *lines, slice body, header_values style, event_message *out) {
    return event_decode_message(headers_of(lines), body, &(decode_options){3, 8, style}, &memory, out,
                                &failure);
}

event from_binary(const char *lines, slice body) {
    event_message message;
    if (!decode(lines, body, HEADER_VALUES_RAW, &message)) fail_msg("%s", failure.message);
    return message.members[0].event;
}

event from_json(const char *text) {
    return from_binary(STRUCTURED, slice_of(text));
}

const char *json_of(const event *ev) {
    buffer out = fixture_buffer();
    event_encode_structured(ev, &out);
    return buffer_text(&out);
}

const char *lines_of(event *ev, header_values style) {
    buffer lines = fixture_buffer();
    slice body;
    event_encode_binary(ev, style, &lines, &body);
    return buffer_text(&lines);
}

slice data_of(event *ev) {
    slice bytes = {0};
    assert_true(event_data(ev, &bytes, &failure));
    return bytes;
}
