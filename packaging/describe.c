/* Writes the manual page or the bash completion from the commands' own tables, so that neither can drift.
 *
 *   weir_describe manual|completion TEMPLATE OUTPUT
 *
 * What it makes takes the place of the template's line that holds the marker. */
#include <stdio.h>

#include "base/file.h"
#include "cli/flags.h"

static const char MARKER[] = "describe.c fills this in";

static const cli_command *const commands[] = {
#define COMMAND(name) &cli_##name,
#include "cli/commands.inc"
#undef COMMAND
    NULL,
};

static void add_name(buffer *out, const cli_args *of) {
    buffer_printf(out, "weir %s%s%s", of->parent ? of->parent->name : "", of->parent ? " " : "",
                  of->command->name);
}

/* As text: nothing in it is taken for a request, or set as a typographer's dash or quote. */
static void add_roff(buffer *out, const char *text) {
    for (const char *start = text; *text; text++) {
        if (*text == '.' && (text == start || text[-1] == '\n')) buffer_add_text(out, "\\&");
        const char *escape = *text == '\\' ? "\\e" : *text == '-' ? "\\-" : *text == '\'' ? "\\(aq" : NULL;
        buffer_add(out, escape ? slice_of(escape) : (slice){text, 1});
    }
}

static void add_manual_flag(buffer *out, const cli_flag *flag) {
    buffer_add_text(out, ".TP\n\\fB\\-\\-");
    add_roff(out, flag->name);
    if (flag->argument) {
        buffer_add_text(out, " \\fI");
        add_roff(out, flag->argument);
    }
    buffer_add_text(out, "\\fR\n");
    add_roff(out, flag->help);
    if (flag->repeatable) buffer_add_text(out, " (repeatable)");
    if (flag->from_environment) buffer_printf(out, " [\\fB$%s\\fR]", flags_variable(flag).text);
    buffer_add_char(out, '\n');
}

static void add_manual_block(buffer *out, const char *opening, const char *text, const char *closing) {
    if (!text) return;
    buffer_add_text(out, opening);
    add_roff(out, text);
    buffer_add_text(out, closing);
}

static void add_manual_section(buffer *out, const cli_args *of) {
    const cli_command *command = of->command;
    buffer_add_text(out, ".SS ");
    add_name(out, of);
    add_manual_block(out, " ", command->subcommands ? "COMMAND" : command->operands, "");
    add_manual_block(out, "\n", command->summary, ".\n");
    add_manual_block(out, ".PP\n.nf\n", command->details, "\n.fi\n");
    for (const cli_flag *flag = command->flags; flag && flag->name; flag++)
        add_manual_flag(out, flag);
    add_manual_block(out, ".PP\n.RS\n.EX\n", command->example, "\n.EE\n.RE\n");
}

static void add_completion_case(buffer *out, const cli_args *of) {
    buffer_add_text(out, "    '");
    add_name(out, of);
    buffer_add_text(out, "') commands=(");
    for (const cli_command *sub = of->command->subcommands; sub && sub->name; sub++)
        buffer_printf(out, " %s", sub->name);
    buffer_add_text(out, " ) flags=(");
    const cli_flag *flag;
    for (size_t i = 0; (flag = flags_at(of, i)); i++)
        buffer_printf(out, " [--%s]='%s'", flag->name, flag->argument ? flag->argument : "");
    buffer_printf(out, " ) operands='%s' ;;\n", of->command->operands ? of->command->operands : "");
}

static void add_each_command(buffer *out, void (*add)(buffer *, const cli_args *)) {
    for (const cli_command *const *command = commands; *command; command++) {
        add(out, &(cli_args){.command = *command});
        for (const cli_command *sub = (*command)->subcommands; sub && sub->name; sub++)
            add(out, &(cli_args){.parent = *command, .command = sub});
    }
}

static void add_manual(buffer *out) {
    add_each_command(out, add_manual_section);
}

static void add_completion(buffer *out) {
    buffer_add_text(out, "    weir) commands=(");
    for (const cli_command *const *command = commands; *command; command++)
        buffer_printf(out, " %s", (*command)->name);
    buffer_add_text(out, " ) flags=([--version]='') ;;\n");
    add_each_command(out, add_completion_case);
}

static void fill_in(buffer *out, slice template, void (*add)(buffer *)) {
    while (template.len) {
        slice line = slice_cut(&template, '\n');
        if (memmem(line.ptr, line.len, MARKER, strlen(MARKER)))
            add(out);
        else
            buffer_printf(out, "%.*s\n", SLICE_ARG(line));
    }
}

static bool save(const char *path, slice text, error *err) {
    FILE *file = fopen(path, "w");
    bool written = file && fwrite(text.ptr, 1, text.len, file) == text.len;
    return (file && fclose(file) == 0 && written) || error_set(err, ERROR_INVALID, "cannot write %s", path);
}

int main(int argc, char **argv) {
    if (argc != 4) return CLI_WRONG_USAGE;
    buffer template = {0}, out = {0};
    error err;
    bool ok = file_read(argv[2], 1 << 20, &template, &err);
    if (ok)
        fill_in(&out, buffer_slice(&template), strcmp(argv[1], "manual") == 0 ? add_manual : add_completion);
    ok = ok && (!out.failed || error_no_memory(&err)) && save(argv[3], buffer_slice(&out), &err);
    buffer_free(&template);
    buffer_free(&out);
    return (int)(ok ? CLI_DONE : cli_fail("%s", err.message));
}
