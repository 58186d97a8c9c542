/* The weir program: finds the command, runs it, and makes sure that its output arrived. */
#include <fcntl.h>
#include <openssl/crypto.h>
#include <signal.h>
#include <unistd.h>

#include "cli/flags.h"
#include "cli/help.h"
#include "cli/terminal.h"

static const cli_command *const commands[] = {
#define COMMAND(name) &cli_##name,
#include "cli/commands.inc"
#undef COMMAND
    NULL,
};

/* Otherwise a socket or a database could take the place of a closed stream, and get its text. */
static bool open_standard_streams(void) {
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd) return false;
    }
    return true;
}

static cli_status print_help(const cli_args *args, FILE *stream) {
    buffer text = {0};
    if (args->command) {
        help_for_command(args, &text);
    } else {
        help_for_program(commands, &text);
    }
    bool printed = terminal_print(stream, &text);
    buffer_free(&text);
    return printed ? CLI_DONE : CLI_FAILED;
}

static cli_status dispatch(const char *const *words) {
    if (!words[0]) {
        print_help(&(cli_args){0}, stderr);
        return CLI_WRONG_USAGE;
    }
    if (strcmp(words[0], "--version") == 0 || strcmp(words[0], "version") == 0) {
        puts("weir " WEIR_BUILD_VERSION);
        return CLI_DONE;
    }
    cli_args args;
    error err;
    flags_outcome outcome = flags_parse(commands, words, &args, &err);
    cli_status status = outcome == FLAGS_RUN    ? args.command->run(&args)
                        : outcome == FLAGS_HELP ? print_help(&args, stdout)
                                                : cli_wrong_usage(&args, "%s", err.message);
    flags_free(&args);
    return status;
}

int main(int argc, char **argv) {
    /* A reader that has gone must not end the process before it has cleaned up. */
    signal(SIGPIPE, SIG_IGN);
    /* nats.c's threads free a closed connection's TLS state in their own time, perhaps during exit. */
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
    if (argc < 1 || !open_standard_streams()) return CLI_FAILED;
    cli_status status = dispatch((const char *const *)argv + 1);
    return (int)(terminal_flush(stdout) || status != CLI_DONE ? status : CLI_FAILED);
}
