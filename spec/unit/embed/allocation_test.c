/* Start-up with each of weir's allocations failing in turn. The linker sends them here (--wrap). */
#include <errno.h>

#include "embed/host.h"

static _Atomic long allocations, first_to_fail, last_to_fail;

/* Allocations are numbered from 1. */
static void fail_allocations(long first, long last) {
    first_to_fail = first;
    last_to_fail = last;
    allocations = 0;
}

static bool fails(void) {
    long number = ++allocations;
    if (number < first_to_fail || number > last_to_fail) return false;
    errno = ENOMEM;
    return true;
}

#define WRAP(name, parameters, arguments)                \
    void *__real_##name parameters;                      \
    void *__wrap_##name parameters;                      \
    void *__wrap_##name parameters {                     \
        return fails() ? NULL : __real_##name arguments; \
    }

WRAP(malloc, (size_t size), (size))
WRAP(calloc, (size_t count, size_t size), (count, size))
WRAP(realloc, (void *old, size_t size), (old, size))
WRAP(reallocarray, (void *old, size_t count, size_t size), (old, count, size))
WRAP(strdup, (const char *text), (text))
WRAP(luaL_newstate, (void), ())

static const char SOURCE[] =
    PIPELINE("local out = weir.sink('out', { host = true, retry = { base = '1ms' } })\n"
             "weir.sink('web', { url = 'http://127.0.0.1:1/a', headers = { a = 'b' }, batch = true })\n"
             "weir.service('lookup', { url = 'http://127.0.0.1:1' })\n"
             "weir.store('cache', {})\n"
             "weir.every('tick', '1h', function() end)\n"
             "weir.on(weir.sql \"type LIKE 'x%'\", function() end)\n"
             "weir.on({ 't', source = '/*' }, out)");

typedef const char *const option[2];

static void ignore_log(void *context, const char *level, const char *message) {
    (void)context;
    (void)level;
    (void)message;
}

static bool start_up(host *h, const option *options) {
    bool ok = weir_use_log(h->runtime, ignore_log, NULL, &h->error) &&
              weir_add_sink(h->runtime, "out", host_on_event, h, &h->error);
    for (; ok && (*options)[0]; options++)
        ok = weir_set(h->runtime, (*options)[0], (*options)[1], &h->error);
    return ok && weir_load_string(h->runtime, "test.lua", SOURCE, &h->error) &&
           weir_start(h->runtime, &h->error);
}

/* It must say that memory ran out, or work. Returns whether allocation `first` was reached. */
static bool try_start_up(const option *options, long first, long last) {
    host h = {.verdict = 202, .lock = PTHREAD_MUTEX_INITIALIZER};
    fail_allocations(first, last);
    h.runtime = weir_create();
    bool started = h.runtime && start_up(&h, options);
    bool reached = allocations >= first;
    /* A failed start-up is cleaned up while memory is still short. */
    if (started) {
        fail_allocations(0, 0);
        assert_int_equal(host_ask(&h, NULL, EVENT("a", "")), 202);
        host_await(&h, &h.offered, 1);
    }
    bool explained = started || !h.runtime || strstr(h.error.message, "memory");
    host_free(&h);
    fail_allocations(0, 0);
    if (!explained) fail_msg("allocation %ld: \"%s\"", first, h.error.message);
    return reached;
}

static void fail_at_each_point(const option *options, bool for_good) {
    try_start_up(options, 0, 0);
    size_t descriptors = host_count_descriptors(), threads = host_count_threads();
    long point = 1;
    while (try_start_up(options, point, for_good ? INT32_MAX : point))
        point++;
    assert_true(point > 30);
    assert_int_equal(host_count_descriptors(), descriptors);
    host_await_threads(threads);
}

TEST(one_failed_allocation_at_any_point_of_start_up_is_reported_and_leaks_nothing) {
    unit_folder folder = unit_folder_make();
    const option options[] = {{"data-dir", folder.path},  {"listen", "127.0.0.1:0"},
                              {"metrics", "127.0.0.1:0"}, {"workers", "2"},
                              {"watch", "true"},          {0}};
    fail_at_each_point(options, false);
    unit_folder_remove(folder.path);
}

TEST(so_is_memory_that_runs_out_for_good) {
    const option options[] = {{"queue", "memory"}, {"listen", "127.0.0.1:0"}, {0}};
    fail_at_each_point(options, true);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_failed_allocation_at_any_point_of_start_up_is_reported_and_leaks_nothing),
        cmocka_unit_test(so_is_memory_that_runs_out_for_good),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
