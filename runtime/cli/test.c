/* weir test: busted, inside the program. */
#include "cli/command.h"
#include "trial/specs.h"

static cli_status run(const cli_args *args) {
    bool passed;
    error err;
    if (!specs_run(args->operands, &passed, &err)) return cli_fail("%s", err.message);
    return passed ? CLI_DONE : CLI_FAILED;
}

const cli_command cli_test = {
    .name = "test",
    .summary = "Run a pipeline's specs, on a virtual clock and with no network",
    .details = "Runs busted, which must be installed for Lua 5.1, with the module weir.test.\n"
               "ARGS are spec files, folders and busted's options, which `weir test -- --help`\n"
               "lists. Without files it runs *_spec.lua here and under spec/.",
    .example = "weir test\n"
               "weir test pipeline_spec.lua --filter \"dead letter\"",
    .operands = "[ARGS]",
    .most_operands = CLI_ANY_NUMBER,
    .passes_through = true,
    .run = run,
};
