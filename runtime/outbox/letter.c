#include "outbox/letter.h"

#include <endian.h>

#include "base/encoding.h"
#include "base/utf8.h"
#include "event/header_value.h"
#include "json/string.h"
#include "json/value.h"

enum { MOST_EXTENSIONS = 32, LONGEST_VALUE = 1024 };

/* ---- Notes ---- */

static bool is_reserved(slice name) {
    return event_is_core_name(name) || slice_is(name, "dataref") || slice_is(name, "datasha256") ||
           slice_starts_with(name, SLICE("knative")) || slice_starts_with(name, SLICE("weir"));
}

static bool may_add(const event *ev, slice name, const slice *taken, size_t taken_count) {
    if (taken_count == MOST_EXTENSIONS || !event_check_name(name, NULL) || is_reserved(name) ||
        event_find(ev, name))
        return false;
    for (size_t i = 0; i < taken_count; i++) {
        if (slice_equal(taken[i], name)) return false;
    }
    return true;
}

static void write_extension(buffer *out, const header *extension) {
    arena scratch = {0};
    slice text;
    error err;
    if (header_value_decode(utf8_cut(extension->value, LONGEST_VALUE), HEADER_VALUES_RAW, &scratch, &text,
                            &err)) {
        buffer_printf(out, ",\"%.*s\":", SLICE_ARG(extension->name));
        utf8_add_quoted(out, utf8_cut(text, LONGEST_VALUE));
    } else {
        out->failed = true;
    }
    arena_free(&scratch);
}

void letter_write_notes(buffer *out, const event *ev, slice name, const letter_cause *cause) {
    buffer_add_char(out, '{');
    if (cause->url.len) {
        buffer_add_text(out, "\"knativeerrordest\":");
        utf8_add_quoted(out, cause->url);
        buffer_add_char(out, ',');
    }
    buffer_printf(out, "\"knativeerrorcode\":%d,\"knativeerrordata\":\"", letter_status(cause));
    base64_encode(out, slice_take(cause->detail, LONGEST_VALUE));
    buffer_printf(out, "\",\"weirattempts\":%u,\"weirsink\":", cause->attempts);
    utf8_add_quoted(out, name);

    slice taken[MOST_EXTENSIONS];
    size_t taken_count = 0;
    for (size_t i = 0; i < cause->extensions.count; i++) {
        const header *extension = &cause->extensions.items[i];
        if (!may_add(ev, extension->name, taken, taken_count)) continue;
        taken[taken_count++] = extension->name;
        write_extension(out, extension);
    }
    if (cause->skipped) *cause->skipped += cause->extensions.count - taken_count;
    buffer_add_char(out, '}');
}

static bool set_note(event *ev, slice name, json_value value, error *err) {
    uint64_t number;
    if (slice_to_u64(value.text, &number)) return event_set_number(ev, name, (double)number, err);
    if (json_type_of(value) != JSON_STRING)
        return error_set(err, ERROR_INVALID, "the letter's notes are damaged");
    slice text = json_string_value(value.text, ev->arena);
    return text.ptr ? event_set_string(ev, name, text, err) : error_no_memory(err);
}

bool letter_annotate(event *ev, slice notes, error *err) {
    json_value object;
    if (!json_scan(notes, 1, ev->arena, &object, err)) return false;
    if (json_type_of(object) != JSON_OBJECT)
        return error_set(err, ERROR_INVALID, "the letter's notes are damaged");
    json_cursor cursor = json_enter(object);
    slice key;
    for (json_value value; json_next(&cursor, &key, &value);) {
        if (!set_note(ev, json_string_inside(key), value, err)) return false;
    }
    return true;
}

/* ---- The packed form ----
 *
 * It is stored, so it is fixed: the status and the attempts, then the destination's name, the key, the
 * blob, the notes, the type, the event's id and the body, each after its length. Numbers take eight
 * bytes, the lowest first. */

static void pack_number(buffer *out, uint64_t number) {
    number = htole64(number);
    buffer_add(out, (slice){(const char *)&number, sizeof number});
}

static bool unpack_number(slice *rest, uint64_t *number) {
    if (rest->len < sizeof *number) return false;
    memcpy(number, rest->ptr, sizeof *number);
    *number = le64toh(*number);
    *rest = slice_skip(*rest, sizeof *number);
    return true;
}

void letter_pack(buffer *out, const queue_letter *letter) {
    const queue_entry *entry = &letter->entry;
    slice name = queue_destination_name(entry->destination);
    const slice texts[] = {name,         entry->key,       entry->blob, letter->notes,
                           letter->type, letter->event_id, entry->body};
    pack_number(out, (uint64_t)letter->status);
    pack_number(out, letter->attempts);
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        pack_number(out, texts[i].len);
        buffer_add(out, texts[i]);
    }
}

bool letter_unpack(slice origin, queue *q, queue_letter *letter) {
    *letter = (queue_letter){0};
    queue_entry *entry = &letter->entry;
    slice name;
    slice *texts[] = {&name,         &entry->key,       &entry->blob, &letter->notes,
                      &letter->type, &letter->event_id, &entry->body};
    uint64_t status, attempts, len;
    if (!unpack_number(&origin, &status) || !unpack_number(&origin, &attempts)) return false;
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        if (!unpack_number(&origin, &len) || len > origin.len) return false;
        *texts[i] = slice_take(origin, len);
        origin = slice_skip(origin, len);
    }
    letter->status = (int)status;
    letter->attempts = (uint32_t)attempts;
    entry->destination = queue_destination_named(q, name);
    return entry->destination != NULL;
}
