/* The property of both HTTP targets: wherever the input is cut, the reader finds the same messages. */
#pragma once

#include <stdlib.h>

#include "http/reader.h"

static void note_head(buffer *story, const http_reader *reader) {
    const http_message *message = &reader->message;
    buffer_printf(story, "%.*s %.*s %d keep=%d encoding=%d\n", SLICE_ARG(message->method),
                  SLICE_ARG(message->target), message->status, message->keep_alive, (int)message->encoding);
    header_list headers = reader_headers(reader);
    for (size_t i = 0; i < headers.count; i++) {
        if (!header_name_valid(headers.items[i].name) || !header_value_valid(headers.items[i].value)) abort();
        header_write(story, headers.items[i].name, headers.items[i].value);
    }
}

static void note_message(buffer *story, http_reader *reader) {
    note_head(story, reader);
    slice body;
    error err;
    if (!reader_body(reader, reader->options.max_body, &body, &err)) buffer_add_text(story, err.message);
    if (body.len > reader->options.max_body) abort();
    buffer_add(story, body);
}

/* Returns whether the reader wants more. */
static bool note_events(buffer *story, http_reader *reader) {
    for (;;) {
        error err;
        switch (reader_parse(reader, &err)) {
        case READER_MORE:
            return true;
        case READER_HEAD:
            note_head(story, reader);
            break;
        case READER_WHOLE:
            note_message(story, reader);
            reader_next(reader);
            break;
        case READER_FAILED:
            buffer_add_text(story, err.message);
            if (reader->message.has_head) note_message(story, reader);
            return false;
        }
    }
}

/* Reads `first` bytes, then `step` at a time. */
static buffer story_of(slice input, const reader_options *options, size_t first, size_t step) {
    buffer story = {0};
    http_reader reader = {0};
    reader_begin(&reader, options);
    bool wants_more = true;
    for (size_t next = first; wants_more && input.len; next = step) {
        size_t room;
        char *space = reader_space(&reader, &room);
        if (!space || !room) abort();
        slice piece = slice_take(input, MIN(next, room));
        memcpy(space, piece.ptr, piece.len);
        reader_fill(&reader, piece.len);
        input = slice_skip(input, piece.len);
        wants_more = note_events(&story, &reader);
    }
    if (wants_more && reader_finish(&reader)) note_message(&story, &reader);
    reader_free(&reader);
    return story;
}

static void check_cuts(slice input, reader_options options) {
    options.max_head = 300;
    options.max_body = 200;
    size_t somewhere = 1;
    for (size_t i = 0; i < input.len; i++)
        somewhere = (somewhere * 31 + (unsigned char)input.ptr[i]) % input.len + 1;

    buffer whole = story_of(input, &options, SIZE_MAX, SIZE_MAX);
    const size_t cuts[][2] = {{1, 1}, {somewhere, SIZE_MAX}, {somewhere % 7 + 1, 7}};
    for (size_t i = 0; i < COUNT_OF(cuts); i++) {
        buffer cut = story_of(input, &options, cuts[i][0], cuts[i][1]);
        if (!slice_equal(buffer_slice(&whole), buffer_slice(&cut))) abort();
        buffer_free(&cut);
    }
    buffer_free(&whole);
}
