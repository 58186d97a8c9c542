/* A runtime gives back all that it took. */
#include <malloc.h>
#include <stdlib.h>

#include "base/file.h"
#include "embed/host.h"

enum { ROUNDS = 1000, WARM_UP_ROUNDS = 50, FULL_ROUND_EVERY = 50 };

/* Most rounds only load and stop. A full one has the disk, a listener, two workers and an event too. */
static void play_round(int round, const unit_folder *folder) {
    host h;
    host_create(&h);
    if (round % FULL_ROUND_EVERY) {
        assert_ok(&h, weir_load_string(h.runtime, NULL, FORWARD, &h.error));
    } else {
        const char *options[][2] = {{"queue", "disk"},         {"data-dir", folder->path}, {"workers", "2"},
                                    {"listen", "127.0.0.1:0"}, {"metrics", "127.0.0.1:0"}, {"watch", "true"}};
        for (size_t i = 0; i < COUNT_OF(options); i++)
            assert_ok(&h, weir_set(h.runtime, options[i][0], options[i][1], &h.error));
        host_start(&h, FORWARD);
        assert_int_equal(host_ask(&h, NULL, EVENT("a", "")), 202);
    }
    assert_ok(&h, weir_stop(h.runtime, -1, NULL, &h.error));
    host_free(&h);
}

/* LuaJIT maps its own memory, which a leak checker does not see. */
static size_t mapped_kilobytes(void) {
    buffer status = {0};
    error err;
    assert_true(file_read("/proc/self/status", 1 << 16, &status, &err));
    const char *line = strstr(buffer_text(&status), "VmData:");
    size_t kilobytes = line ? strtoul(line + strlen("VmData:"), NULL, 10) : 0;
    buffer_free(&status);
    assert_true(kilobytes > 0);
    return kilobytes;
}

TEST(a_thousand_rounds_of_create_load_stop_and_free_leak_no_memory_descriptor_or_thread) {
    unit_folder folder = unit_folder_make();
    /* The libraries beneath set themselves up on first use. */
    for (int round = 0; round < WARM_UP_ROUNDS; round++)
        play_round(round, &folder);
    size_t descriptors = host_count_descriptors(), threads = host_count_threads();
    size_t allocated = mallinfo2().uordblks, mapped = mapped_kilobytes();

    for (int round = 0; round < ROUNDS; round++)
        play_round(round, &folder);
    assert_int_equal(host_count_descriptors(), descriptors);
    host_await_threads(threads);
    /* A sanitizer keeps freed memory mapped, and finds leaked allocations by itself. */
    if (allocated) {
        assert_in_range(mallinfo2().uordblks, 0, allocated + (size_t)ROUNDS * 16);
        assert_in_range(mapped_kilobytes(), 0, mapped + (size_t)ROUNDS * 32);
    }
    unit_folder_remove(folder.path);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_thousand_rounds_of_create_load_stop_and_free_leak_no_memory_descriptor_or_thread),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
