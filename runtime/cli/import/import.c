/* weir import: prints a pipeline for Knative's manifests, or nothing at all. */
#include "cli/command.h"
#include "cli/import/translate.h"
#include "cli/input.h"
#include "cli/terminal.h"

enum { LARGEST_FILE = 32 << 20 };

static bool read_file(const char *path, arena *memory, import_file *out, error *err) {
    buffer bytes = {0};
    bool ok = input_read(path, LARGEST_FILE, &bytes, err);
    *out = (import_file){input_name(path), arena_copy(memory, buffer_slice(&bytes))};
    buffer_free(&bytes);
    return ok && (out->bytes.ptr || error_no_memory(err));
}

static cli_status run(const cli_args *args) {
    arena memory = {0};
    buffer lua = {0}, notes = {0};
    error err;
    import_file *files = arena_array(&memory, args->operand_count, sizeof *files);
    bool ok = files || error_no_memory(&err);
    for (size_t i = 0; ok && i < args->operand_count; i++)
        ok = read_file(args->operands[i], &memory, &files[i], &err);
    ok = ok && import_translate(files, args->operand_count, &lua, &notes, &err);

    cli_status status = !ok                            ? cli_fail("%s", err.message)
                        : terminal_print(stdout, &lua) ? CLI_DONE
                                                       : CLI_FAILED;
    for (slice rest = buffer_slice(&notes); ok && rest.len;) {
        slice line = slice_cut(&rest, '\n');
        cli_note("%.*s", SLICE_ARG(line));
    }
    buffer_free(&lua);
    buffer_free(&notes);
    arena_free(&memory);
    return status;
}

const cli_command cli_import = {
    .name = "import",
    .summary = "Print a pipeline for Knative manifests",
    .details = "Reads Brokers, Triggers, Sequences and Parallels from YAML or JSON files; \"-\" is\n"
               "standard input. What cannot be carried over is named on standard error, and in\n"
               "a comment. A Broker takes events at /NAMESPACE/NAME.",
    .example = "weir import broker.yaml triggers.yaml > pipeline.lua\n"
               "kubectl get brokers,triggers -A -o yaml | weir import - > pipeline.lua",
    .operands = "FILE...",
    .fewest_operands = 1,
    .most_operands = CLI_ANY_NUMBER,
    .run = run,
};
