/* What a command of the weir program is, and how it reads its arguments. All for the main thread.
 *
 * A command is one file that defines `const cli_command cli_NAME`, and one line in commands.inc. Results
 * go to standard output; logs, progress and errors go to standard error. */
#pragma once

#include "base/error.h"
#include "base/slice.h"

typedef enum { CLI_DONE = 0, CLI_FAILED = 1, CLI_WRONG_USAGE = 2 } cli_status;

typedef struct {
    const char *name;     /* Without its dashes. */
    const char *argument; /* What its value is called, such as "HOST:PORT". NULL for a switch. */
    const char *help;     /* Says the default, if there is one. */
    bool repeatable;
    bool from_environment; /* --data-dir is also $WEIR_DATA_DIR. The flag wins. */
} cli_flag;

typedef struct cli_args cli_args;

#define CLI_ANY_NUMBER SIZE_MAX

typedef struct cli_command {
    const char *name;
    const char *summary;   /* One short line, with no full stop. */
    const char *details;   /* Optional lines for its own help, of up to 80 columns. */
    const char *example;   /* One or more command lines. */
    const cli_flag *flags; /* Optional. Ends with a zeroed one. */

    const char *operands; /* For the help, such as "URL [EVENTS]". */
    size_t fewest_operands, most_operands;
    bool passes_through; /* Flags that are not its own count as operands. */

    /* One of these. Sub-commands end with a zeroed one, and take their parent's flags too. */
    cli_status (*run)(const cli_args *args);
    const struct cli_command *subcommands;
} cli_command;

#define COMMAND(name) extern const cli_command cli_##name;
#include "cli/commands.inc"
#undef COMMAND

typedef struct {
    const cli_flag *flag;
    const char *value; /* NULL for a switch that was turned off. */
    bool from_environment;
} cli_setting;

/* The strings last as long as the process. */
struct cli_args {
    const cli_command *parent, *command; /* `parent` is NULL but for a sub-command. */
    const char **operands;               /* Ends with NULL. */
    size_t operand_count;
    cli_setting *settings; /* In the order given. */
    size_t setting_count;
};

/* The flag's value, or NULL if it was not given. */
const char *cli_value(const cli_args *args, const char *flag);

/* Each value of a repeatable flag in turn, then NULL. `position` starts at 0. */
const char *cli_next_value(const cli_args *args, const char *flag, size_t *position);

/* Whether a switch is on, or a flag with a value was given. */
static inline bool cli_has(const cli_args *args, const char *flag) {
    return cli_value(args, flag) != NULL;
}

/* These leave `out` alone if the flag was not given. They report a bad value and return false; the
 * command then returns CLI_WRONG_USAGE. `choices` ends with NULL, and `out` becomes a position in it. */
bool cli_integer(const cli_args *args, const char *flag, int64_t min, int64_t max, int64_t *out);
bool cli_duration(const cli_args *args, const char *flag, int64_t *out_ms);
bool cli_choice(const cli_args *args, const char *flag, const char *const *choices, size_t *out);

/* Each prints "weir: message" as one printable line on standard error. */
void cli_note(const char *format, ...) PRINTF_LIKE(1, 2);
cli_status cli_fail(const char *format, ...) PRINTF_LIKE(1, 2);

/* The same, followed by where to find help. `args` may be NULL. */
cli_status cli_wrong_usage(const cli_args *args, const char *format, ...) PRINTF_LIKE(2, 3);
