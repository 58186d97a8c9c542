#include "cli/help.h"

#include "cli/flags.h"

enum { PAGE_WIDTH = 80, COMMAND_COLUMN = 12, FLAG_COLUMN = 26 };

/* Pads the line that began at `line_start` to `column`, and fills in `text` from there, wrapping it. */
static void add_explanation(buffer *out, size_t line_start, size_t column, slice text) {
    size_t at = out->len - line_start;
    bool crowded = at + 2 > column;
    while (text.len) {
        slice word = slice_cut(&text, ' ');
        if (crowded || (at > column && at + 1 + word.len > PAGE_WIDTH)) {
            buffer_add_char(out, '\n');
            at = 0;
            crowded = false;
        }
        size_t gap = at < column ? column - at : 1;
        buffer_printf(out, "%*s%.*s", (int)gap, "", SLICE_ARG(word));
        at += gap + word.len;
    }
    buffer_add_char(out, '\n');
}

static void add_command(buffer *out, const cli_command *command) {
    size_t start = out->len;
    buffer_printf(out, "  %s", command->name);
    add_explanation(out, start, COMMAND_COLUMN, slice_of(command->summary));
}

static void add_flag(buffer *out, const cli_flag *flag) {
    size_t start = out->len;
    buffer_printf(out, "  --%s", flag->name);
    if (flag->argument) buffer_printf(out, " %s", flag->argument);
    buffer text = {0};
    buffer_add_text(&text, flag->help);
    if (flag->repeatable) buffer_add_text(&text, " (repeatable)");
    if (flag->from_environment) buffer_printf(&text, " [$%s]", flags_variable(flag).text);
    add_explanation(out, start, FLAG_COLUMN, buffer_slice(&text));
    out->failed |= text.failed;
    buffer_free(&text);
}

static void add_examples(buffer *out, const char *lines) {
    for (slice rest = slice_of(lines); rest.len;) {
        slice line = slice_cut(&rest, '\n');
        buffer_printf(out, "  %.*s\n", SLICE_ARG(line));
    }
}

void help_for_program(const cli_command *const *commands, buffer *out) {
    buffer_add_text(out, "weir runs your Lua on CloudEvents, and delivers what it sends.\n\n"
                         "Usage: weir COMMAND [FLAGS] [ARGUMENTS]\n\nCommands:\n");
    for (; *commands; commands++)
        add_command(out, *commands);
    buffer_add_text(out,
                    "\nExample:\n  weir run pipeline.lua\n\n"
                    "\"weir COMMAND --help\" explains a command, and \"weir --version\" prints the version.\n"
                    "The exit status is 0 when done, 1 on failure and 2 for wrong usage.\n");
}

void help_for_command(const cli_args *args, buffer *out) {
    const cli_command *command = args->command;
    buffer_printf(out, "%s.\n\nUsage: weir ", command->summary);
    if (args->parent) buffer_printf(out, "%s ", args->parent->name);
    buffer_add_text(out, command->name);
    if (command->subcommands) buffer_add_text(out, " COMMAND");
    if (flags_at(args, 0)) buffer_add_text(out, " [FLAGS]");
    if (command->operands) buffer_printf(out, " %s", command->operands);
    buffer_add_char(out, '\n');
    if (command->details) buffer_printf(out, "\n%s\n", command->details);

    if (command->subcommands) buffer_add_text(out, "\nCommands:\n");
    for (const cli_command *sub = command->subcommands; sub && sub->name; sub++)
        add_command(out, sub);

    if (flags_at(args, 0)) buffer_add_text(out, "\nFlags:\n");
    const cli_flag *flag;
    for (size_t i = 0; (flag = flags_at(args, i)); i++)
        add_flag(out, flag);

    buffer_add_text(out, "\nExample:\n");
    add_examples(out, command->example);
    for (const cli_command *sub = command->subcommands; !command->example && sub && sub->name; sub++)
        add_examples(out, sub->example);
}
