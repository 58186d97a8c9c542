#include "http/reader.h"

#include <stdlib.h>

#include "base/units.h"
#include "http/gunzip.h"

enum { FIRST_CAPACITY = 16 << 10, LEAST_ROOM = 1 << 10, TLS_HANDSHAKE_RECORD = 0x16 };

static http_reader *reader_of(llhttp_t *parser) {
    return CONTAINER_OF(parser, http_reader, parser);
}

/* A pointer from llhttp or a slice, as the reader's own memory that it is. */
static char *writable(const http_reader *reader, const char *at) {
    return reader->input.ptr + (at - reader->input.ptr);
}

/* Pieces of one text are neighbours, except where a header was folded over several lines. */
static void extend(const http_reader *reader, slice *text, const char *at, size_t len) {
    if (!text->len)
        text->ptr = at;
    else if (text->ptr + text->len != at)
        memmove(writable(reader, text->ptr + text->len), at, len);
    text->len += len;
}

static int on_url(llhttp_t *parser, const char *at, size_t len) {
    http_reader *reader = reader_of(parser);
    extend(reader, &reader->message.target, at, len);
    return HPE_OK;
}

/* Trailers come through the three header callbacks too, and are ignored. */
static int on_header_name(llhttp_t *parser, const char *at, size_t len) {
    http_reader *reader = reader_of(parser);
    http_message *message = &reader->message;
    if (message->has_head) return HPE_OK;
    if (!message->in_name) {
        if (UNLIKELY(message->header_count == reader->header_capacity) &&
            !array_reserve(&reader->headers, &reader->header_capacity, message->header_count + 16,
                           sizeof(header)))
            return HPE_USER;
        reader->headers[message->header_count++] = (header){{at, 0}, {at, 0}};
        message->in_name = true;
    }
    reader->headers[message->header_count - 1].name.len += len;
    return HPE_OK;
}

static int on_header_name_end(llhttp_t *parser) {
    reader_of(parser)->message.in_name = false;
    return HPE_OK;
}

static int on_header_value(llhttp_t *parser, const char *at, size_t len) {
    http_reader *reader = reader_of(parser);
    if (!reader->message.has_head && reader->message.header_count)
        extend(reader, &reader->headers[reader->message.header_count - 1].value, at, len);
    return HPE_OK;
}

static int on_head_end(llhttp_t *parser) {
    parser->upgrade = 0; /* An offer of another protocol is declined by ignoring it. */
    int status = parser->status_code;
    const reader_options *options = &reader_of(parser)->options;
    if (options->is_response && (options->answers_head || status < 200 || status == 204 || status == 304))
        parser->flags |= F_SKIPBODY;
    return HPE_PAUSED;
}

/* Counts the bytes up to `position` as framing. False once there is too much of it in a row. */
static bool skip_framing(http_reader *reader, const char *position) {
    size_t offset = (size_t)(position - reader->input.ptr);
    reader->message.framing_len += offset - reader->parsed;
    reader->parsed = offset;
    return reader->message.framing_len <= reader->options.max_head;
}

static size_t body_end(const http_reader *reader) {
    return reader->start + reader->message.head_len + reader->message.body_len;
}

static int on_body(llhttp_t *parser, const char *at, size_t len) {
    http_reader *reader = reader_of(parser);
    if (!len) return HPE_OK;
    if (!skip_framing(reader, at)) return HPE_USER;
    size_t kept = MIN(len, reader->options.max_body - reader->message.body_len);
    char *end = reader->input.ptr + body_end(reader);
    if (end != at) memmove(end, at, kept);
    reader->message.body_len += kept;
    reader->message.framing_len = 0;
    reader->parsed += len;
    return kept == len ? HPE_OK : HPE_USER;
}

static int on_message_end(llhttp_t *parser) {
    reader_of(parser)->message.is_whole = true;
    return HPE_PAUSED;
}

static const llhttp_settings_t callbacks = {
    .on_url = on_url,
    .on_header_field = on_header_name,
    .on_header_field_complete = on_header_name_end,
    .on_header_value = on_header_value,
    .on_headers_complete = on_head_end,
    .on_body = on_body,
    .on_message_complete = on_message_end,
};

/* Blank lines may come before a message, and are no part of it. */
static void skip_blank_lines(http_reader *reader) {
    const char *input = reader->input.ptr;
    while (reader->parsed < reader->filled &&
           (input[reader->parsed] == '\r' || input[reader->parsed] == '\n'))
        reader->parsed++;
    if (reader->parsed == reader->filled) reader->parsed = reader->filled = 0;
    reader->start = reader->parsed;
}

void reader_next(http_reader *reader) {
    reader->message = (http_message){0};
    if (reader->gunzipped.ptr) buffer_free(&reader->gunzipped);
    llhttp_init(&reader->parser, reader->options.is_response ? HTTP_RESPONSE : HTTP_REQUEST, &callbacks);
    skip_blank_lines(reader);
}

void reader_begin(http_reader *reader, const reader_options *options) {
    reader->options = *options;
    reader->parsed = reader->filled = 0;
    reader_next(reader);
}

void reader_free(http_reader *reader) {
    free(reader->input.ptr);
    free(reader->headers);
    buffer_free(&reader->gunzipped);
    *reader = (http_reader){0};
}

size_t reader_wanted_capacity(const http_reader *reader) {
    const http_message *message = &reader->message;
    size_t needed = reader_received(reader) + LEAST_ROOM;
    if (message->declared_length) {
        /* Pages cost nothing until they are written, so a length that is a lie does no harm. */
        size_t body = MIN(MIN(message->declared_length, reader->options.max_body), SIZE_MAX / 4);
        needed = (message->head_len + body + FIRST_CAPACITY) / FIRST_CAPACITY * FIRST_CAPACITY;
        return MAX(needed, reader->input.capacity);
    }
    if (needed <= reader->input.capacity) return reader->input.capacity;
    return MAX(2 * reader->input.capacity, FIRST_CAPACITY);
}

/* Puts the message at the start of `to`, which may be the block that it is in. */
static void relocate(http_reader *reader, block *to) {
    size_t len = reader_received(reader);
    if (len) {
        const char *from = reader->input.ptr + reader->start;
        memmove(to->ptr, from, len);
        slice *target = &reader->message.target;
        if (target->ptr) target->ptr = to->ptr + (target->ptr - from);
        for (size_t i = 0; i < reader->message.header_count; i++) {
            header *h = &reader->headers[i];
            h->name.ptr = to->ptr + (h->name.ptr - from);
            h->value.ptr = to->ptr + (h->value.ptr - from);
        }
    }
    to->touched = MAX(to->touched, len);
    reader->parsed -= reader->start;
    reader->filled = len;
    reader->start = 0;
}

block reader_move(http_reader *reader, block larger) {
    block old = reader->input;
    relocate(reader, &larger);
    reader->input = larger;
    return old;
}

char *reader_space(http_reader *reader, size_t *room) {
    size_t capacity = reader_wanted_capacity(reader);
    if (capacity > reader->input.capacity) {
        block larger = {.ptr = malloc(capacity), .capacity = capacity};
        if (!larger.ptr) return NULL;
        free(reader_move(reader, larger).ptr);
    } else if (reader->start) {
        relocate(reader, &reader->input);
    }
    *room = reader->input.capacity - reader->filled;
    return reader->input.ptr + reader->filled;
}

void reader_fill(http_reader *reader, size_t count) {
    reader->filled += count;
    reader->input.touched = MAX(reader->input.touched, reader->filled);
}

static reader_event malformed(const char *cause, error *err) {
    error_format(err, ERROR_INVALID, "malformed HTTP: %s", cause);
    return READER_FAILED;
}

static void say_too_large(const char *subject, size_t limit, error *err) {
    error_format(err, ERROR_TOO_LARGE, "%s over the limit of %s", subject, units_size(limit).text);
}

static content_encoding add_encodings(content_encoding so_far, slice names) {
    while (names.len) {
        slice name = slice_trim(slice_cut(&names, ','));
        if (!name.len || slice_equal_nocase(name, SLICE("identity"))) continue;
        bool gzip = slice_equal_nocase(name, SLICE("gzip")) || slice_equal_nocase(name, SLICE("x-gzip"));
        so_far = gzip && so_far == ENCODING_NONE ? ENCODING_GZIP : ENCODING_OTHER;
    }
    return so_far;
}

/* Returns what is wrong with the headers, or NULL. */
static const char *tidy_headers(http_reader *reader) {
    http_message *message = &reader->message;
    for (size_t i = 0; i < message->header_count; i++) {
        header *h = &reader->headers[i];
        if (!h->name.len) return "a header has no name";
        char *name = writable(reader, h->name.ptr);
        for (size_t at = 0, len = h->name.len; at < len; at++)
            name[at] = ascii_lower(name[at]);
        h->value = slice_trim(h->value);

        if (slice_equal(h->name, SLICE("content-encoding")))
            message->encoding = add_encodings(message->encoding, h->value);
        if (slice_equal(h->name, SLICE("transfer-encoding")) &&
            !(message->chunked && slice_equal_nocase(h->value, SLICE("chunked"))))
            return "the only Transfer-Encoding understood is chunked";
    }
    return NULL;
}

/* llhttp also takes RTSP, and request lines that claim other versions. */
static bool is_http_1(const http_reader *reader) {
    slice rest = {reader->input.ptr + reader->start, reader->message.head_len};
    slice target = reader->message.target;
    if (target.ptr) rest = slice_trim(slice_skip(rest, (size_t)(target.ptr - rest.ptr) + target.len));
    return slice_starts_with(rest, SLICE("HTTP/1."));
}

static reader_event complete_head(http_reader *reader, error *err) {
    http_message *message = &reader->message;
    llhttp_t *parser = &reader->parser;
    message->head_len = reader->parsed - reader->start;
    message->chunked = parser->flags & F_CHUNKED;
    const char *fault = is_http_1(reader) ? tidy_headers(reader) : "only HTTP/1.1 and HTTP/1.0 are spoken";
    if (fault) return malformed(fault, err);

    if (!reader->options.is_response) message->method = slice_of(llhttp_method_name(parser->method));
    message->status = parser->status_code;
    message->is_http_1_0 = parser->http_minor == 0;
    /* HTTP/1.0 has no chunks, so whatever passed this message on may see its end elsewhere. */
    message->keep_alive = llhttp_should_keep_alive(parser) && !(message->is_http_1_0 && message->chunked);
    if (!message->chunked && !(parser->flags & F_SKIPBODY)) message->declared_length = parser->content_length;
    message->has_head = true;
    llhttp_resume(parser);
    return READER_HEAD;
}

static reader_event parse_head(http_reader *reader, error *err) {
    if (reader->parsed == reader->start) skip_blank_lines(reader);
    if (reader->parsed == reader->filled) return READER_MORE;
    const char *input = reader->input.ptr;
    if (input[reader->start] == TLS_HANDSHAKE_RECORD)
        return malformed("this is TLS, but the port speaks plain HTTP; use http://", err);

    size_t end = reader->start + MIN(reader_received(reader), reader->options.max_head);
    llhttp_errno_t status = llhttp_execute(&reader->parser, input + reader->parsed, end - reader->parsed);
    switch (status) {
    case HPE_PAUSED:
        reader->parsed = (size_t)(llhttp_get_error_pos(&reader->parser) - input);
        return complete_head(reader, err);
    case HPE_OK:
        reader->parsed = end;
        if (end == reader->filled) return READER_MORE;
        say_too_large("the headers are", reader->options.max_head, err);
        return READER_FAILED;
    case HPE_USER:
        error_no_memory(err);
        return READER_FAILED;
    case HPE_PAUSED_H2_UPGRADE:
        return malformed("only HTTP/1.1 and HTTP/1.0 are spoken, not HTTP/2", err);
    default:
        return malformed(llhttp_get_error_reason(&reader->parser), err);
    }
}

static reader_event parse_body(http_reader *reader, error *err) {
    llhttp_t *parser = &reader->parser;
    const char *input = reader->input.ptr;
    llhttp_errno_t status = llhttp_execute(parser, input + reader->parsed, reader->filled - reader->parsed);
    if (status != HPE_USER)
        skip_framing(reader, status == HPE_OK ? input + reader->filled : llhttp_get_error_pos(parser));
    if (reader->message.framing_len > reader->options.max_head) {
        reader->message.is_whole = false;
        say_too_large("chunk extensions or trailers are", reader->options.max_head, err);
        return READER_FAILED;
    }

    switch (status) {
    case HPE_PAUSED:
        return READER_WHOLE;
    case HPE_OK:
        /* The next bytes may overwrite the framing that was left behind. */
        reader->parsed = reader->filled = body_end(reader);
        return READER_MORE;
    case HPE_USER:
        say_too_large("the body is", reader->options.max_body, err);
        return READER_FAILED;
    default:
        return malformed(llhttp_get_error_reason(parser), err);
    }
}

reader_event reader_parse(http_reader *reader, error *err) {
    if (reader->message.is_whole) return READER_WHOLE;
    return reader->message.has_head ? parse_body(reader, err) : parse_head(reader, err);
}

bool reader_finish(http_reader *reader) {
    if (reader->message.has_head) llhttp_finish(&reader->parser);
    return reader->message.is_whole;
}

bool reader_check_length(const http_reader *reader, error *err) {
    if (reader->message.declared_length <= reader->options.max_body) return true;
    say_too_large("the body is", reader->options.max_body, err);
    return false;
}

bool reader_body(http_reader *reader, size_t max, slice *body, error *err) {
    size_t len = reader->message.body_len;
    slice sent = {reader->input.ptr + body_end(reader) - len, len};
    if (reader->message.encoding == ENCODING_GZIP && len) {
        buffer_clear(&reader->gunzipped);
        bool ok = gunzip(sent, max, &reader->gunzipped, err);
        *body = buffer_slice(&reader->gunzipped);
        return ok;
    }
    *body = slice_take(sent, max);
    if (len > max) say_too_large("the body is", max, err);
    return len <= max;
}
