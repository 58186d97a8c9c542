#include "cli/command.h"

#include <inttypes.h>

#include "base/units.h"
#include "base/utf8.h"
#include "cli/flags.h"
#include "cli/terminal.h"

static const cli_setting *next_setting(const cli_args *args, const char *flag, size_t *position) {
    while (*position < args->setting_count) {
        const cli_setting *setting = &args->settings[(*position)++];
        if (strcmp(setting->flag->name, flag) == 0) return setting;
    }
    return NULL;
}

const char *cli_next_value(const cli_args *args, const char *flag, size_t *position) {
    const cli_setting *setting = next_setting(args, flag, position);
    return setting ? setting->value : NULL;
}

const char *cli_value(const cli_args *args, const char *flag) {
    return cli_next_value(args, flag, &(size_t){0});
}

/* Names the flag or the variable, whichever the user wrote. */
static bool refuse_value(const cli_args *args, const char *flag, const char *why) {
    const cli_setting *setting = next_setting(args, flag, &(size_t){0});
    if (setting && setting->from_environment) {
        cli_wrong_usage(args, "%s: %s", flags_variable(setting->flag).text, why);
    } else {
        cli_wrong_usage(args, "--%s: %s", flag, why);
    }
    return false;
}

bool cli_integer(const cli_args *args, const char *flag, int64_t min, int64_t max, int64_t *out) {
    const char *value = cli_value(args, flag);
    if (!value) return true;
    bool negative = value[0] == '-';
    uint64_t size;
    if (slice_to_u64(slice_trim(slice_of(value + negative)), &size) && size <= INT64_MAX) {
        int64_t number = negative ? -(int64_t)size : (int64_t)size;
        if (number >= min && number <= max) {
            *out = number;
            return true;
        }
    }
    error err;
    error_format(&err, ERROR_INVALID, "\"%s\" is not a whole number from %" PRId64 " to %" PRId64, value, min,
                 max);
    return refuse_value(args, flag, err.message);
}

bool cli_duration(const cli_args *args, const char *flag, int64_t *out_ms) {
    const char *value = cli_value(args, flag);
    error err;
    return !value || units_parse_duration(slice_of(value), out_ms, &err) ||
           refuse_value(args, flag, err.message);
}

bool cli_choice(const cli_args *args, const char *flag, const char *const *choices, size_t *out) {
    const char *value = cli_value(args, flag);
    if (!value) return true;
    for (size_t i = 0; choices[i]; i++) {
        if (!slice_equal_nocase(slice_trim(slice_of(value)), slice_of(choices[i]))) continue;
        *out = i;
        return true;
    }
    buffer why = {0};
    buffer_printf(&why, "\"%s\" is not ", value);
    for (size_t i = 0; choices[i]; i++)
        buffer_printf(&why, "%s%s", i == 0 ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
    refuse_value(args, flag, buffer_text(&why));
    buffer_free(&why);
    return false;
}

PRINTF_LIKE(1, 0) static void say(const char *format, va_list values) {
    buffer message = {0}, line = {0};
    buffer_vprintf(&message, format, values);
    utf8_add_printable(&line, buffer_slice(&message));
    fflush(stdout); /* So that the two streams keep their order where they meet. */
    fprintf(stderr, "weir: %s\n", message.failed || line.failed ? "out of memory" : buffer_text(&line));
    buffer_free(&message);
    buffer_free(&line);
}

void cli_note(const char *format, ...) {
    va_list values;
    va_start(values, format);
    say(format, values);
    va_end(values);
}

cli_status cli_fail(const char *format, ...) {
    va_list values;
    va_start(values, format);
    say(format, values);
    va_end(values);
    return CLI_FAILED;
}

cli_status cli_wrong_usage(const cli_args *args, const char *format, ...) {
    va_list values;
    va_start(values, format);
    say(format, values);
    va_end(values);
    fputs("See \"weir ", stderr);
    if (args && args->parent) fprintf(stderr, "%s ", args->parent->name);
    if (args && args->command) fprintf(stderr, "%s ", args->command->name);
    fputs("--help\".\n", stderr);
    return CLI_WRONG_USAGE;
}
