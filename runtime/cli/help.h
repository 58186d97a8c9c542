/* The text of --help, made from the commands' own tables. */
#pragma once

#include "base/buffer.h"
#include "cli/command.h"

/* `commands` ends with NULL. */
void help_for_program(const cli_command *const *commands, buffer *out);

void help_for_command(const cli_args *args, buffer *out);
