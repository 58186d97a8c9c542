/* Turns a command line into a command and its arguments. It prints nothing. */
#pragma once

#include "cli/command.h"

typedef enum { FLAGS_RUN, FLAGS_HELP, FLAGS_WRONG } flags_outcome;

/* `commands` and `words` (what follows the program's name) both end with NULL. Whatever the outcome,
 * `out` has as much of the command as was recognised, and goes to flags_free. */
flags_outcome flags_parse(const cli_command *const *commands, const char *const *words, cli_args *out,
                          error *err);
void flags_free(cli_args *args);

/* The command's own flags and then its parent's, by position; NULL after the last. */
const cli_flag *flags_at(const cli_args *args, size_t position);

typedef struct {
    char text[64];
} flags_variable_name;

/* "WEIR_DATA_DIR" for data-dir. */
flags_variable_name flags_variable(const cli_flag *flag);
