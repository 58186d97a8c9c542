#include "event/statuses.h"

#include <stdlib.h>

#include "base/utf8.h"
#include "json/number.h"
#include "json/string.h"
#include "json/value.h"

enum { UNSURE = -1 };

static void write_text(buffer *out, const char *lead, slice text) {
    if (!text.len) return;
    buffer_add_text(out, lead);
    /* A script's reason may be any bytes. */
    if (!json_write_string(out, text)) utf8_add_quoted(out, text);
}

static void write_count(buffer *out, const char *lead, uint64_t count) {
    buffer_add_text(out, lead);
    buffer_add_u64(out, count);
}

void statuses_write(buffer *out, const event_status *statuses, size_t count, slice replies) {
    buffer_add_text(out, "{\"statuses\":[");
    for (size_t i = 0; i < count; i++) {
        const event_status *s = &statuses[i];
        write_count(out, i ? ",{\"index\":" : "{\"index\":", i);
        write_text(out, ",\"id\":", s->id);
        write_text(out, ",\"source\":", s->source);
        write_count(out, ",\"status\":", (uint64_t)s->status);
        write_text(out, ",\"error\":", s->error);
        if (s->retry_after) write_count(out, ",\"retry_after\":", s->retry_after);
        buffer_add_char(out, '}');
    }
    buffer_add_char(out, ']');
    if (replies.len > SLICE("[]").len) {
        buffer_add_text(out, ",\"replies\":");
        buffer_add(out, replies);
    }
    buffer_add_char(out, '}');
}

static json_value member_of_type(json_value object, slice key, json_type type) {
    json_value value = json_member(object, key);
    return json_type_of(value) == type ? value : (json_value){0};
}

bool statuses_open(slice text, unsigned max_depth, arena *a, statuses_body *out, error *err) {
    json_value root;
    if (!json_scan(text, max_depth, a, &root, err)) return false;
    out->entries = member_of_type(root, SLICE("statuses"), JSON_ARRAY);
    out->replies = member_of_type(root, SLICE("replies"), JSON_ARRAY);
    return out->entries.text.len || error_set(err, ERROR_INVALID, "the body has no \"statuses\" array");
}

typedef struct {
    event_status *members;
    size_t count;
    event_status **sorted; /* By id and then source. Made when an entry first needs it. */
    arena *arena;
    bool out_of_memory;
} matcher;

/* A string's value, or any other value's spelling. Its `ptr` is NULL when it is missing or null. */
static slice read_text(matcher *m, json_value entry, slice key) {
    json_value value = json_member(entry, key);
    if (json_type_of(value) != JSON_STRING) return json_type_of(value) > JSON_NULL ? value.text : (slice){0};
    slice text = json_string_value(value.text, m->arena);
    m->out_of_memory |= !text.ptr;
    return text;
}

/* Negative when there is none. */
static double read_number(json_value entry, slice key) {
    json_value value = member_of_type(entry, key, JSON_NUMBER);
    return value.text.len ? json_number_value(value.text) : -1;
}

/* A `wanted` without a source stands for any. */
static int compare_identity(const event_status *member, const event_status *wanted) {
    int order = slice_compare(member->id, wanted->id);
    return order || !wanted->source.ptr ? order : slice_compare(member->source, wanted->source);
}

static int compare_pointed(const void *a, const void *b) {
    return compare_identity(*(event_status *const *)a, *(event_status *const *)b);
}

static bool sort_members(matcher *m) {
    m->sorted = arena_array(m->arena, m->count, sizeof(event_status *));
    m->out_of_memory |= !m->sorted;
    if (!m->sorted) return false;
    for (size_t i = 0; i < m->count; i++)
        m->sorted[i] = &m->members[i];
    qsort(m->sorted, m->count, sizeof(event_status *), compare_pointed);
    return true;
}

/* The one member with that identity; NULL if there are several, and `otherwise` if there is none. */
static event_status *find_only(matcher *m, const event_status *wanted, event_status *otherwise) {
    if (!m->sorted && !sort_members(m)) return NULL;
    size_t low = 0;
    for (size_t high = m->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (compare_identity(m->sorted[middle], wanted) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == m->count || compare_identity(m->sorted[low], wanted) != 0) return otherwise;
    return low + 1 < m->count && compare_identity(m->sorted[low + 1], wanted) == 0 ? NULL : m->sorted[low];
}

static event_status *find_member(matcher *m, json_value entry) {
    event_status wanted = {.id = read_text(m, entry, SLICE("id")),
                           .source = read_text(m, entry, SLICE("source"))};
    double index = read_number(entry, SLICE("index"));
    bool in_range = index >= 0 && index < (double)m->count && index == (double)(size_t)index;
    event_status *indexed = in_range ? &m->members[(size_t)index] : NULL;
    if (!wanted.id.ptr || (indexed && compare_identity(indexed, &wanted) == 0)) return indexed;
    /* An id that names another member outranks the index, or a receiver that counts from 1 would settle
     * the wrong events. */
    return find_only(m, &wanted, indexed);
}

static void take_entry(matcher *m, json_value entry) {
    event_status *member = find_member(m, entry);
    if (!member) return;
    double number = read_number(entry, SLICE("status"));
    int status = number >= 100 && number < 600 ? (int)number : UNSURE;
    if (member->status) {
        if (member->status != status) member->status = UNSURE;
        return;
    }
    member->status = status;
    member->error = read_text(m, entry, SLICE("error"));
    double wait = read_number(entry, SLICE("retry_after"));
    if (wait > 0) member->retry_after = (uint32_t)MIN(wait + 0.999, (double)UINT32_MAX);
}

bool statuses_match(const statuses_body *body, event_status *members, size_t count, arena *a, error *err) {
    matcher m = {.members = members, .count = count, .arena = a};
    for (size_t i = 0; i < count; i++)
        members[i] = (event_status){.id = members[i].id, .source = members[i].source};
    json_cursor cursor = json_enter(body->entries);
    for (json_value entry; json_next(&cursor, NULL, &entry);)
        take_entry(&m, entry);
    for (size_t i = 0; i < count; i++) {
        if (members[i].status == UNSURE)
            members[i] = (event_status){.id = members[i].id, .source = members[i].source};
    }
    return !m.out_of_memory || error_no_memory(err);
}
