/* The sample events and HTTP requests that the CloudEvents authors publish. */
#include <yaml.h>

#include "event/fixture.h"
#include "json/string.h"

typedef struct {
    slice names[16], texts[16];
    size_t count;
    slice data;
} sample;

static slice text_of(const yaml_node_t *node) {
    return (slice){(const char *)node->data.scalar.value, node->data.scalar.length};
}

static void collect(yaml_document_t *document, const yaml_node_t *map, bool attributes, sample *out) {
    for (yaml_node_pair_t *pair = map->data.mapping.pairs.start; pair < map->data.mapping.pairs.top; pair++) {
        slice key = text_of(yaml_document_get_node(document, pair->key));
        const yaml_node_t *value = yaml_document_get_node(document, pair->value);
        if (slice_is(key, "ContextAttributes") || slice_is(key, "Extensions")) {
            collect(document, value, true, out);
        } else if (slice_is(key, "Data")) {
            out->data = text_of(value);
        } else if (attributes) {
            out->names[out->count] = key;
            out->texts[out->count++] = text_of(value);
        }
    }
}

static void expect_sample(event *ev, const sample *s) {
    for (size_t i = 0; i < s->count; i++) {
        slice expected = slice_is(s->names[i], "specversion") ? SLICE("1.0") : s->texts[i];
        assert_true(slice_equal(event_text(ev, s->names[i]), expected));
    }
    assert_true(slice_equal(slice_trim(data_of(ev)), slice_trim(s->data)));
}

static event from_percent(const char *lines, slice body) {
    event_message message;
    if (!decode(lines, body, HEADER_VALUES_PERCENT, &message)) fail_msg("%s", failure.message);
    return message.members[0].event;
}

static void pass_through(const sample *s) {
    buffer lines = fixture_buffer(), text = fixture_buffer();
    bool is_json = true;
    for (size_t i = 0; i < s->count; i++) {
        buffer_printf(&text, "%c\"%.*s\":", i ? ',' : '{', SLICE_ARG(s->names[i]));
        json_write_utf8(&text, s->texts[i]);
        if (slice_is(s->names[i], "datacontenttype")) {
            is_json = media_is_json(s->texts[i]);
            header_write(&lines, SLICE("content-type"), s->texts[i]);
            continue;
        }
        buffer_printf(&lines, "ce-%.*s: ", SLICE_ARG(s->names[i]));
        header_value_encode(&lines, s->texts[i], HEADER_VALUES_PERCENT);
        buffer_add_text(&lines, "\r\n");
    }
    buffer_add_text(&text, ",\"data\":");
    (is_json ? buffer_add : json_write_utf8)(&text, s->data);
    buffer_add_char(&text, '}');

    event taken[] = {from_percent(buffer_text(&lines), s->data), from_json(buffer_text(&text))};
    for (size_t i = 0; i < COUNT_OF(taken); i++) {
        event structured = from_json(json_of(&taken[i]));
        event binary = from_percent(lines_of(&taken[i], HEADER_VALUES_PERCENT), data_of(&taken[i]));
        expect_sample(&structured, s);
        expect_sample(&binary, s);
    }
}

static size_t pass_file_through(const char *path) {
    buffer text = fixture_buffer();
    unit_read_shared(path, &text);
    yaml_parser_t parser;
    assert_true(yaml_parser_initialize(&parser));
    yaml_parser_set_input_string(&parser, (const unsigned char *)text.ptr, text.len);
    size_t count = 0;
    for (bool more = true; more;) {
        yaml_document_t document;
        assert_true(yaml_parser_load(&parser, &document));
        const yaml_node_t *root = yaml_document_get_root_node(&document);
        more = root != NULL;
        if (root && root->type == YAML_MAPPING_NODE) {
            sample s = {0};
            collect(&document, root, false, &s);
            pass_through(&s);
            count++;
        }
        yaml_document_delete(&document);
    }
    yaml_parser_delete(&parser);
    buffer_free(&text);
    return count;
}

TEST(each_sample_event_passes_through_both_modes) {
    assert_int_equal(pass_file_through("conformance/events/v03.yaml"), 1);
    assert_int_equal(pass_file_through("conformance/events/v1.yaml"), 2);
    assert_int_equal(pass_file_through("conformance/events/v03_minimum.yaml"), 6);
    assert_int_equal(pass_file_through("conformance/events/v1_minimum.yaml"), 6);
}

/* Returns what precedes `marker`, or everything, and leaves what follows it. */
static slice cut_at(slice *rest, const char *marker) {
    const char *found = memmem(rest->ptr, rest->len, marker, strlen(marker));
    slice before = slice_take(*rest, found ? (size_t)(found - rest->ptr) : rest->len);
    *rest = slice_skip(*rest, before.len + strlen(marker));
    return before;
}

/* The text between the next two markers. */
static slice cut_between(slice *rest, const char *marker) {
    cut_at(rest, marker);
    return slice_trim(cut_at(rest, marker));
}

static const char *compact(slice json) {
    buffer out = fixture_buffer();
    json_write_compact(&out, json);
    return buffer_text(&out);
}

static void run_scenario(slice outline, slice content_type) {
    buffer filled = fixture_buffer();
    while (outline.len) {
        buffer_add(&filled, cut_at(&outline, "<contentType>"));
        if (outline.len) buffer_add(&filled, content_type);
    }
    slice rest = buffer_slice(&filled), request = cut_between(&rest, "\"\"\"");
    slice head = cut_at(&request, "\n\n");
    event ev = from_binary(arena_copy(&memory, head).ptr, request);

    slice table = cut_at(&rest, "And the data");
    cut_at(&table, "|\n");
    size_t count = 0;
    for (slice name; (name = cut_between(&table, "|")).len; count++)
        assert_true(slice_equal(event_text(&ev, name), slice_trim(cut_at(&table, "|"))));
    assert_int_equal(count, 6);
    assert_string_equal(compact(data_of(&ev)), compact(cut_between(&rest, "\"\"\"")));
}

TEST(each_sample_request_means_its_event) {
    buffer text = fixture_buffer();
    unit_read_shared("conformance/http-protocol-binding.feature", &text);
    slice rest = buffer_slice(&text);
    cut_at(&rest, "Scenario Outline:");
    size_t count = 0;
    while (rest.len) {
        slice examples = cut_at(&rest, "Scenario Outline:"), outline = cut_at(&examples, "Examples:");
        cut_between(&examples, "|");
        for (slice type; (type = cut_between(&examples, "|")).len; count++)
            run_scenario(outline, type);
    }
    assert_int_equal(count, 4);
    buffer_free(&text);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_sample_event_passes_through_both_modes),
        cmocka_unit_test(each_sample_request_means_its_event),
    };
    return cmocka_run_group_tests(tests, NULL, fixture_end);
}
