/* The vector scanners agree with the portable one, and edits of valid text leave valid text. */
#include <stdlib.h>

#include "json/notes.h"
#include "json/number.h"
#include "json/splice.h"
#include "json/string.h"

enum { DEPTH = 64 };

static void require(bool holds) {
    if (!holds) abort();
}

static void compare_scanners(slice text, arena *a) {
#ifdef __x86_64__
    size_t size = json_block_count(text.len) * sizeof(json_block), end;
    json_block *expected = arena_alloc(a, size);
    json_block *blocks = arena_alloc(a, json_block_room(text.len) * sizeof(json_block));
    bool valid = !json_scan_portable(text, DEPTH, expected, &end) && end == text.len &&
                 (text.ptr[0] == '{' || text.ptr[0] == '[');
    require(json_scan_sse2(text, DEPTH, blocks) == valid && (!valid || memcmp(blocks, expected, size) == 0));
    if (json_has_avx2())
        require(json_scan_avx2(text, DEPTH, blocks) == valid &&
                (!valid || memcmp(blocks, expected, size) == 0));
#else
    (void)text, (void)a;
#endif
}

static json_value edited(json_value root, json_splice splice, arena *a) {
    slice parts[3];
    json_splice_parts(root.text, splice, parts);
    buffer text = arena_buffer(a, root.text.len + splice.insert.len);
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        buffer_add(&text, parts[i]);
    error err;
    require(json_scan(arena_keep(a, &text), JSON_MAX_DEPTH, a, &root, &err));
    return root;
}

static void check_edits(json_value root, json_path path, arena *a) {
    buffer room = {0};
    json_splice splice;
    error err;
    if (json_splice_set(root, path, SLICE("[7]"), &room, &splice, &err))
        require(slice_is(json_find(edited(root, splice, a), path).text, "[7]"));
    require(json_splice_remove(root, path, &room, &splice, &err));
    json_value left = json_find(edited(root, splice, a), path);
    require(path.steps[path.count - 1].position || !left.text.len);
    buffer_free(&room);
}

static void check_reads(json_value value, arena *a) {
    if (json_type_of(value) == JSON_STRING) {
        slice text = json_string_value(value.text, a);
        buffer again = arena_buffer(a, value.text.len);
        require(json_string_equals(value.text, text) && json_write_string(&again, text) &&
                json_string_equals(arena_keep(a, &again), text));
    }
    if (json_type_of(value) == JSON_NUMBER)
        require(json_number_value(value.text) == strtod(arena_copy(a, value.text).ptr, NULL));
    json_cursor cursor = json_enter(value);
    error err;
    for (json_value item; json_next(&cursor, NULL, &item);) {
        require(json_validate(item.text, DEPTH, &err));
        check_reads(item, a);
    }
}

/* The input is a path on its first line, and then the text. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    slice text = {(const char *)data, size};
    slice path_text = slice_cut(&text, '\n');
    arena a = {0};
    compare_scanners(slice_trim(text), &a);
    json_value root;
    json_step steps[JSON_PATH_MAX];
    json_path path;
    error err;
    if (json_scan(text, DEPTH, &a, &root, &err)) {
        check_reads(root, &a);
        if (json_path_parse(path_text, steps, &path, &err)) check_edits(root, path, &a);
    }
    arena_free(&a);
    return 0;
}
