#include "cli/input.h"

#include <unistd.h>

#include "base/file.h"
#include "cli/command.h"

#define LARGEST_EVENTS_FILE ((size_t)2 << 30)

static bool is_standard_input(const char *path) {
    return !path || strcmp(path, "-") == 0;
}

const char *input_name(const char *path) {
    return is_standard_input(path) ? "standard input" : path;
}

bool input_read(const char *path, size_t max, buffer *out, error *err) {
    if (!is_standard_input(path)) return file_read(path, max, out, err);
    if (isatty(STDIN_FILENO)) cli_note("reading standard input; end it with Ctrl-D");
    return file_read_from(STDIN_FILENO, input_name(path), max, out, err);
}

bool input_read_events(const char *path, input_events *out, error *err) {
    *out = (input_events){.name = input_name(path)};
    if (!input_read(path, LARGEST_EVENTS_FILE, &out->bytes, err)) return false;
    if (!event_file_parse(buffer_slice(&out->bytes), &out->memory, &out->file, err))
        return error_wrap(err, "%s", out->name);
    return out->file.count || out->file.has_array ||
           error_set(err, ERROR_INVALID, "%s holds no events", out->name);
}

void input_events_free(input_events *events) {
    buffer_free(&events->bytes);
    arena_free(&events->memory);
}
