#include "nats_server.h"

#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"

enum { STARTUP_TRIES = 3000, STARTUP_PAUSE_US = 20000 };

static char url[64];

static queue *open_jetstream(rig *r, queue_options *options, error *err) {
    options->kind = url;
    options->name = strrchr(r->folder.path, '/') + 1;
    return queue_open(options, err);
}

const rig_backend RIG_JETSTREAM = {.name = "jetstream", .open = open_jetstream};

static void become_server(const char *folder) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    execlp("sh", "sh", "-c",
           "server=$(\"$0\" --find) && exec \"$server\" -js -a 127.0.0.1 -p -1 -sd \"$1\" -l \"$1/log\"",
           WEIR_SOURCE_DIR "/scripts/nats-server", folder, (char *)NULL);
    _exit(1);
}

static bool read_url(const char *folder) {
    char path[128];
    snprintf(path, sizeof path, "%s/log", folder);
    buffer log = {0};
    error ignored;
    const char *line = NULL;
    if (file_read(path, SIZE_MAX / 2, &log, &ignored) && strstr(buffer_text(&log), "Server is ready"))
        line = strstr(buffer_text(&log), "client connections on ");
    if (line) {
        slice address = slice_of(line + strlen("client connections on "));
        address = slice_cut(&address, '\n');
        snprintf(url, sizeof url, "nats://%.*s", SLICE_ARG(address));
    }
    buffer_free(&log);
    return line != NULL;
}

/* Returns its process, or 0 if there is no server to start. */
static pid_t start_server(const char *folder) {
    pid_t pid = fork();
    assert_true(pid >= 0);
    if (pid == 0) become_server(folder);
    for (int tries = 0; !read_url(folder); tries++) {
        if (waitpid(pid, NULL, WNOHANG) == pid) return 0;
        assert_true(tries < STARTUP_TRIES);
        usleep(STARTUP_PAUSE_US);
    }
    return pid;
}

TEST(the_jetstream_queue_is_tested) {
    unit_skip_without(WEIR_JETSTREAM ? "nats-server (run scripts/nats-server)" : "a build with nats.c");
}

int with_nats_server(int (*tests)(const rig_backend *)) {
    const struct CMUnitTest skipped[] = {cmocka_unit_test(the_jetstream_queue_is_tested)};
    unit_folder folder = unit_folder_make();
    pid_t pid = WEIR_JETSTREAM ? start_server(folder.path) : 0;
    int failed = pid ? tests(&RIG_JETSTREAM) : cmocka_run_group_tests(skipped, NULL, NULL);
    if (pid) {
        kill(pid, SIGKILL);
        waitpid(pid, NULL, 0);
    }
    unit_folder_remove(folder.path);
    return failed;
}
