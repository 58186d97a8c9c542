#include "event/encode.h"

#include "base/encoding.h"
#include "base/utf8.h"
#include "event/data.h"
#include "event/media.h"
#include "json/string.h"

/* Members that stood side by side in the input gather in `run`, and go out in one copy. */
typedef struct {
    buffer *out;
    slice run;
    char separator; /* What precedes the next member. */
} object_writer;

static inline void start_member(object_writer *w) {
    if (w->run.len) buffer_add(w->out, w->run);
    w->run.len = 0;
    buffer_add_char(w->out, w->separator);
    w->separator = ',';
}

static inline void write_spelling(object_writer *w, slice member) {
    if (w->run.len && member.ptr == w->run.ptr + w->run.len + 1 && member.ptr[-1] == ',') {
        w->run.len += 1 + member.len;
        return;
    }
    start_member(w);
    w->run = member;
}

static void write_attribute(object_writer *w, const event_attribute *attribute) {
    if (attribute->spelling.len) {
        write_spelling(w, attribute->spelling);
        return;
    }
    if (attribute->type == ATTRIBUTE_ABSENT) return;
    start_member(w);
    buffer_add_char(w->out, '"');
    buffer_add(w->out, attribute->name);
    buffer_add(w->out, SLICE("\":"));
    if (attribute->type == ATTRIBUTE_STRING)
        json_write_utf8(w->out, attribute->text);
    else
        buffer_add(w->out, attribute->text);
}

static void write_data(object_writer *w, const event *ev) {
    const event_payload *data = &ev->data;
    if (data->spelling.len) {
        write_spelling(w, data->spelling);
        return;
    }
    if (!data->present) return;
    start_member(w);
    error not_json;
    if (data->is_json && (data->known_valid || json_validate(data->bytes, data->max_depth, &not_json))) {
        buffer_add(w->out, SLICE("\"data\":"));
        event_data_write(ev, json_trim(data->bytes), w->out);
    } else if (!data->is_json && media_is_text(ev->content_type) && utf8_valid(data->bytes)) {
        buffer_add(w->out, SLICE("\"data\":"));
        json_write_utf8(w->out, data->bytes);
    } else {
        buffer_add(w->out, SLICE("\"data_base64\":\""));
        base64_encode(w->out, data->bytes);
        buffer_add_char(w->out, '"');
    }
}

void event_encode_structured(const event *ev, buffer *out) {
    if (ev->spelling.len) {
        buffer_add(out, ev->spelling);
        return;
    }
    object_writer w = {.out = out, .separator = '{'};
    const attribute_table *table = &ev->attributes;
    for (uint32_t i = 0; i < table->count; i++) {
        if (i == ev->data.place) write_data(&w, ev);
        write_attribute(&w, &table->items[i]);
    }
    if (ev->data.place >= table->count) write_data(&w, ev);
    buffer_add(out, w.separator == '{' ? SLICE("{") : w.run);
    buffer_add_char(out, '}');
}

static void write_line(buffer *lines, slice name, slice text, header_values style) {
    buffer_add(lines, name);
    buffer_add(lines, SLICE(": "));
    header_value_encode(lines, text, style);
    buffer_add(lines, SLICE("\r\n"));
}

void encode_header(buffer *lines, slice name, slice text, header_values style) {
    if (slice_equal(name, SLICE("datacontenttype"))) return;
    buffer_add(lines, SLICE("ce-"));
    write_line(lines, name, text, style);
    if (slice_equal(name, SLICE("traceparent")) || slice_equal(name, SLICE("tracestate")))
        write_line(lines, name, text, HEADER_VALUES_RAW);
}

void encode_content_type(buffer *lines, slice content_type, bool has_json) {
    slice type = content_type.len || !has_json ? content_type : SLICE(MEDIA_JSON);
    if (type.len) write_line(lines, SLICE("content-type"), type, HEADER_VALUES_RAW);
}

void event_encode_binary(event *ev, header_values style, buffer *lines, slice *body) {
    size_t position = 0;
    for (const event_attribute *attribute; (attribute = event_next(ev, &position));)
        encode_header(lines, attribute->name, attribute->text, style);
    encode_content_type(lines, ev->content_type, event_data_is_json(ev));

    error no_memory;
    *body = (slice){0};
    if (!event_data(ev, body, &no_memory)) lines->failed = true;
}
