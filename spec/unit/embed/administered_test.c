#include <stdio.h>
#include <time.h>
#include <unistd.h>
#include <uv.h>

#include "admin/admin_socket.h"
#include "base/file.h"
#include "unit.h"
#include "weir.h"

static const char PIPELINE[] = "require('weir').sink('out', { url = 'http://127.0.0.1:1' })";

static void assert_status(weir *runtime, const char *part) {
    char *status = weir_status(runtime, NULL);
    assert_non_null(status);
    assert_contains(status, part);
    weir_free_text(status);
}

TEST(a_host_reads_the_status_from_the_first_load_on) {
    weir *runtime = weir_create();
    weir_error err;
    assert_null(weir_status(runtime, &err));
    assert_contains(err.message, "no pipeline is loaded");
    assert_true(weir_set(runtime, "queue", "memory", NULL) &&
                weir_load_string(runtime, NULL, PIPELINE, NULL));
    assert_status(runtime, "\"sinks\":{\"out\":{\"state\":\"stopped\",\"backlog\":0,");
    assert_true(weir_start(runtime, NULL));
    assert_status(runtime, "{\"generation\":1,\"state\":\"serving\",");
    assert_true(weir_stop(runtime, 0, NULL, NULL));
    assert_status(runtime, "{\"generation\":1,\"state\":\"stopped\",");
    weir_free(runtime);
}

/* Has the request reach the point where it waits for a loop that nobody turns, and then stops. */
static void stop_during(const char *path, const char *form, const char *sign_of_waiting, const char *answer) {
    unit_folder folder = unit_folder_make();
    uv_loop_t host_loop;
    assert_int_equal(uv_loop_init(&host_loop), 0);
    weir *runtime = weir_create();
    assert_true(weir_set(runtime, "queue", "memory", NULL) &&
                weir_set(runtime, "data-dir", folder.path, NULL) &&
                weir_use_loop(runtime, &host_loop, NULL) && weir_load_string(runtime, NULL, PIPELINE, NULL) &&
                weir_start(runtime, NULL));

    error err;
    int fd = admin_socket_connect(folder.path, &err);
    assert_true(dprintf(fd, "POST %s HTTP/1.1\r\nhost: weir\r\ncontent-length: %zu\r\n\r\n%s", path,
                        strlen(form), form) > 0);
    for (bool waiting = false; !waiting; nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL)) {
        char *status = weir_status(runtime, NULL);
        waiting = strstr(status, sign_of_waiting);
        weir_free_text(status);
    }
    assert_true(weir_stop(runtime, 0, NULL, NULL));

    buffer response = {0};
    assert_true(file_read_from(fd, "the socket", 4096, &response, &err));
    assert_contains(buffer_text(&response), answer);
    buffer_free(&response);
    close(fd);
    weir_free(runtime);
    uv_run(&host_loop, UV_RUN_DEFAULT);
    assert_int_equal(uv_loop_close(&host_loop), 0);
    unit_folder_remove(folder.path);
}

TEST(stopping_on_a_lent_loop_finishes_a_request_that_waits_for_that_loop) {
    stop_during("/reload", "", "\"generation\":2", "{\"generation\":2}");
    stop_during("/sink/pause", "sink=out", "\"paused\":true", "\"paused\":true");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_host_reads_the_status_from_the_first_load_on),
        cmocka_unit_test(stopping_on_a_lent_loop_finishes_a_request_that_waits_for_that_loop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
