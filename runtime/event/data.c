/* The latest edit waits as a splice, which the encoders make as they write. Only a further read or
 * edit makes it here, by copying from one of two rooms to the other. */
#include "event/data.h"

#include "event/media.h"

typedef struct {
    char *memory;
    size_t size;
} room;

/* Arena memory that this event alone uses, and so may use again. */
struct data_rooms {
    room texts[2], insert, notes;
    bool turn; /* Which of `texts` is free. */
    json_outline *outline;
};

static struct data_rooms *rooms_of(event *ev) {
    if (!ev->data.rooms) ev->data.rooms = arena_array(ev->arena, 1, sizeof *ev->data.rooms);
    return ev->data.rooms;
}

/* Growing by half bounds all that a room leaves behind by twice its final size. */
static char *room_fit(room *r, size_t size, arena *a) {
    if (r->memory && size <= r->size) return r->memory;
    size = MAX(size, r->size + r->size / 2);
    char *memory = arena_alloc(a, size);
    if (memory) *r = (room){memory, size};
    return memory;
}

static bool room_fill(room *r, const slice *parts, size_t count, arena *a, slice *out) {
    size_t len = 0;
    for (size_t i = 0; i < count; i++)
        len += parts[i].len;
    char *at = room_fit(r, len, a);
    if (!at) return false;
    *out = (slice){at, len};
    for (size_t i = 0; i < count; i++) {
        if (parts[i].len) at = mempcpy(at, parts[i].ptr, parts[i].len);
    }
    return true;
}

static bool store(event *ev, const slice *parts, size_t count, error *err) {
    struct data_rooms *rooms = rooms_of(ev);
    if (!rooms || !room_fill(&rooms->texts[rooms->turn], parts, count, ev->arena, &ev->data.bytes))
        return error_no_memory(err);
    rooms->turn = !rooms->turn;
    if (rooms->outline) rooms->outline->count = 0;
    ev->data.edit = (json_splice){0};
    ev->data.notes = NULL;
    return true;
}

static bool make_edit(event *ev, error *err) {
    if (LIKELY(!ev->data.edit.cut.ptr)) return true;
    slice parts[3];
    json_splice_parts(ev->data.bytes, ev->data.edit, parts);
    return store(ev, parts, COUNT_OF(parts), err);
}

static void note_change(event *ev) {
    ev->spelling = ev->data.spelling = (slice){0};
    ev->data.left_dataref = event_find(ev, SLICE("dataref")) != NULL;
}

bool event_data(event *ev, slice *bytes, error *err) {
    if (!make_edit(ev, err)) return false;
    *bytes = ev->data.bytes;
    return true;
}

static bool scan_data(event *ev, json_value *root, error *err) {
    event_payload *data = &ev->data;
    struct data_rooms *rooms = rooms_of(ev);
    void *memory = rooms ? room_fit(&rooms->notes, json_notes_size(data->bytes.len), ev->arena) : NULL;
    if (!memory) return error_no_memory(err);
    unsigned max_depth = data->known_valid ? JSON_MAX_DEPTH : data->max_depth;
    if (!json_scan_into(data->bytes, max_depth, memory, root, err)) return error_wrap(err, "data");
    data->notes = root->notes;
    data->known_valid = true;
    return true;
}

bool event_data_json(event *ev, json_value *root, error *err) {
    *root = (json_value){0};
    if (!ev->data.present) return true;
    if (!ev->data.is_json)
        return error_set(err, ERROR_UNSUPPORTED, "the data is not JSON: %s",
                         ev->content_type.len ? "datacontenttype names another type"
                                              : "it has no datacontenttype");
    if (!make_edit(ev, err)) return false;
    if (!ev->data.notes) return scan_data(ev, root, err);
    *root = (json_value){json_trim(ev->data.bytes), ev->data.notes};
    return true;
}

bool event_set_data(event *ev, slice bytes, error *err) {
    event_payload *data = &ev->data;
    if (data->present && !data->edit.cut.ptr && slice_equal(data->bytes, bytes)) return true;
    if (!store(ev, &bytes, 1, err)) return false;
    if (!data->present) data->is_json = media_is_json(ev->content_type);
    data->present = true;
    data->known_valid = false;
    note_change(ev);
    return true;
}

bool event_set_json(event *ev, slice json, error *err) {
    event_payload *data = &ev->data;
    json = json_trim(json);
    if (event_data_is_json(ev) && !data->edit.cut.ptr && slice_equal(json_trim(data->bytes), json))
        return true;
    if (event_find(ev, SLICE("datacontenttype")) && !media_is_json(ev->content_type) &&
        !event_set_string(ev, SLICE("datacontenttype"), SLICE(MEDIA_JSON), err))
        return false;
    if (!event_set_data(ev, json, err)) return false;
    ev->spelling = data->spelling = (slice){0};
    data->is_json = data->known_valid = true;
    return true;
}

void event_remove_data(event *ev) {
    event_payload *data = &ev->data;
    if (!data->present) return;
    *data = (event_payload){.rooms = data->rooms, .place = data->place, .max_depth = data->max_depth};
    ev->spelling = (slice){0};
}

/* A script that follows one path usually follows several. */
static bool outlined_root(event *ev, json_value *root, error *err) {
    if (!event_data_json(ev, root, err)) return false;
    struct data_rooms *rooms = rooms_of(ev);
    if (rooms && !rooms->outline) {
        rooms->outline = arena_alloc(ev->arena, sizeof *rooms->outline);
        if (rooms->outline) rooms->outline->count = 0;
    }
    root->outline = rooms ? rooms->outline : NULL;
    return true;
}

bool event_get_path(event *ev, json_path path, json_value *out, error *err) {
    if (!outlined_root(ev, out, err)) return false;
    *out = json_find(*out, path);
    return true;
}

static bool start_edit(event *ev, json_splice splice, error *err) {
    if (slice_equal(splice.cut, splice.insert)) return true;
    if (!ev->data.present) return event_set_json(ev, splice.insert, err);
    struct data_rooms *rooms = rooms_of(ev);
    if (!rooms || !room_fill(&rooms->insert, &splice.insert, 1, ev->arena, &ev->data.edit.insert))
        return error_no_memory(err);
    ev->data.edit.cut = splice.cut;
    note_change(ev);
    return true;
}

/* Sets the value to `json`, or removes it when that is NULL. */
static bool edit_path(event *ev, json_path path, const slice *json, error *err) {
    json_value root;
    if (!outlined_root(ev, &root, err)) return false;
    char storage[512];
    buffer insert = buffer_on(storage, sizeof storage);
    json_splice splice;
    bool ok = json ? json_splice_set(root, path, *json, &insert, &splice, err)
                   : json_splice_remove(root, path, &insert, &splice, err);
    if (!ok && err->kind == ERROR_INVALID) err->kind = ERROR_NOT_FOUND;
    ok = ok && start_edit(ev, splice, err);
    buffer_free(&insert);
    return ok;
}

bool event_set_path(event *ev, json_path path, slice json, error *err) {
    return path.count ? edit_path(ev, path, &json, err) : event_set_json(ev, json, err);
}

bool event_remove_path(event *ev, json_path path, error *err) {
    if (path.count) return edit_path(ev, path, NULL, err);
    event_remove_data(ev);
    return true;
}
