#include "json/sample.h"

#include "base/random.h"

#define PICK(seed, choices) (choices)[random_next(seed) % COUNT_OF(choices)]

static void add_space(buffer *out, uint64_t *seed) {
    static const char *const spaces[] = {"", "", "", "", "", "", " ", "\n", "\r\n\t"};
    buffer_add_text(out, PICK(seed, spaces));
    if (random_next(seed) % 64 == 0) buffer_printf(out, "%*s", (int)(random_next(seed) % 140), "");
}

static void add_string(buffer *out, uint64_t *seed) {
    static const char *const pieces[] = {"a",
                                         "b",
                                         "some plain words",
                                         "\\\"",
                                         "\\\\",
                                         "\\\\\\\\",
                                         "\\n",
                                         "\\/",
                                         "\\u00e9",
                                         "\\ud83d\\ude00",
                                         "\\ud800",
                                         "é",
                                         "€",
                                         "😀",
                                         "\xE0\xA0\x80",
                                         "\xED\x9F\xBF",
                                         "\xF4\x8F\xBF\xBF",
                                         "{[",
                                         "]}",
                                         ",:",
                                         "-0.",
                                         "\x7F"};
    buffer_add_char(out, '"');
    for (uint64_t left = random_next(seed) % (random_next(seed) % 16 ? 4 : 40); left; left--)
        buffer_add_text(out, PICK(seed, pieces));
    buffer_add_char(out, '"');
}

static void add_container(buffer *out, uint64_t *seed, int levels);

static void add_value(buffer *out, uint64_t *seed, int levels) {
    static const char *const scalars[] = {
        "0",
        "-0",
        "7",
        "-12",
        "100",
        "0.5",
        "-0.001",
        "10.00",
        "1e5",
        "1E-05",
        "-2.50e+10",
        "0e0",
        "true",
        "false",
        "null",
        "12345678901234567890123456789012345678901234567890123456789012345678901234567890.12345678901234567890e1"};
    uint64_t kind = random_next(seed) % (levels ? 3 : 2);
    if (kind == 0) buffer_add_text(out, PICK(seed, scalars));
    if (kind == 1) add_string(out, seed);
    if (kind == 2) add_container(out, seed, levels - 1);
}

static void add_container(buffer *out, uint64_t *seed, int levels) {
    bool object = random_next(seed) % 2;
    buffer_add_char(out, object ? '{' : '[');
    add_space(out, seed);
    for (uint64_t left = random_next(seed) % 6; left; left--) {
        if (object) {
            add_string(out, seed);
            add_space(out, seed);
            buffer_add_char(out, ':');
            add_space(out, seed);
        }
        add_value(out, seed, levels);
        add_space(out, seed);
        if (left > 1) buffer_add_char(out, ',');
        add_space(out, seed);
    }
    buffer_add_char(out, object ? '}' : ']');
}

void sample_json(buffer *out, uint64_t *seed) {
    add_container(out, seed, 4);
}

json_value sample_scan(const char *text, arena *a) {
    json_value root = {0};
    error err;
    if (!json_scan(slice_of(text), JSON_MAX_DEPTH, a, &root, &err)) fail_msg("%s: %s", text, err.message);
    return root;
}
