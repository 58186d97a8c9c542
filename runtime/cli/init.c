/* weir init: writes the files of starter/, and the annotations of lua/meta/. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/embedded.h"
#include "base/utf8.h"
#include "cli/command.h"
#include "cli/terminal.h"

extern const embedded_file cli_starter_files[], cli_annotation_files[];

/* As starter/.luarc.json has it. */
#define ANNOTATIONS ".weir/"

typedef struct {
    const char *folder; /* Ends in a slash, or is empty. */
    buffer report;
} project;

static bool locate(const project *p, const char *prefix, const char *name, char path[PATH_MAX], error *err) {
    return snprintf(path, PATH_MAX, "%s%s%s", p->folder, prefix, name) < PATH_MAX ||
           error_errno(err, ENAMETOOLONG, "cannot make %s", p->folder);
}

/* Unlike file_make_directory's, these folders are as open as the user's other ones. */
static bool make_parents(char *path, error *err) {
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(path, 0777) != 0 && errno != EEXIST) return error_errno(err, errno, "cannot make %s", path);
        *slash = '/';
    }
    return true;
}

static bool fill(int fd, const char *path, slice contents, error *err) {
    int problem = 0;
    while (contents.len && !problem) {
        ssize_t written = write(fd, contents.ptr, contents.len);
        if (written >= 0)
            contents = slice_skip(contents, (size_t)written);
        else if (errno != EINTR)
            problem = errno;
    }
    if (close(fd) != 0 && !problem) problem = errno;
    if (!problem) return true;
    /* Otherwise the next run would keep the half. */
    unlink(path);
    return error_errno(err, problem, "cannot write %s", path);
}

static void tell(project *p, const char *verb, const char *path) {
    buffer_printf(&p->report, "%-8s ", verb);
    utf8_add_printable(&p->report, slice_of(path));
    buffer_add_char(&p->report, '\n');
}

static bool add_file(project *p, const char *prefix, const embedded_file *file, error *err) {
    char path[PATH_MAX];
    if (!locate(p, prefix, file->path, path, err) || !make_parents(path, err)) return false;
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0 && errno != EEXIST) return error_errno(err, errno, "cannot write %s", path);
    if (fd >= 0 && !fill(fd, path, file->contents, err)) return false;
    tell(p, fd < 0 ? "kept" : "created", path);
    return true;
}

/* The sample events and the spec fit only the starter's pipeline, so beside another one they are left out. */
static bool add_files(project *p, bool *is_new, error *err) {
    char pipeline[PATH_MAX];
    struct stat status;
    if (!locate(p, "", "pipeline.lua", pipeline, err)) return false;
    *is_new = lstat(pipeline, &status) != 0;
    if (!*is_new) tell(p, "kept", pipeline);
    for (const embedded_file *file = cli_starter_files; file->path; file++) {
        if ((*is_new || file->path[0] == '.') && !add_file(p, "", file, err)) return false;
    }
    for (const embedded_file *file = cli_annotation_files; file->path; file++) {
        if (!add_file(p, ANNOTATIONS, file, err)) return false;
    }
    return true;
}

static cli_status run(const cli_args *args) {
    slice given = slice_of(args->operands[0]);
    if (args->operands[0] && !given.len) return cli_wrong_usage(args, "DIR is empty");
    buffer folder = {0};
    buffer_add(&folder, given);
    if (given.len && !slice_ends_with(given, SLICE("/"))) buffer_add_char(&folder, '/');

    project p = {.folder = buffer_text(&folder)};
    bool is_new = false;
    error err;
    bool ok = folder.failed ? error_no_memory(&err) : add_files(&p, &is_new, &err);
    if (ok && is_new)
        buffer_printf(
            &p.report,
            "\nNext%s:\n  weir eval pipeline.lua events.json\n  weir test\n  weir run pipeline.lua --watch\n",
            given.len ? ", in that folder" : "");
    bool printed = terminal_print(stdout, &p.report);
    buffer_free(&p.report);
    buffer_free(&folder);
    if (!ok) return cli_fail("%s", err.message);
    return printed ? CLI_DONE : CLI_FAILED;
}

const cli_command cli_init = {
    .name = "init",
    .summary = "Start a pipeline, with sample events, a spec and editor settings",
    .details = "Writes into DIR, or else the working directory, and overwrites nothing. Beside\n"
               "a pipeline.lua of your own it adds only the settings for lua-language-server.",
    .example = "weir init orders",
    .operands = "[DIR]",
    .most_operands = 1,
    .run = run,
};
