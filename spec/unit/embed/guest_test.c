/* weir as a guest: it leaves the host's Lua, signals and loop as they were. */
#include <arpa/inet.h>
#include <lauxlib.h>
#include <lualib.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <uv.h>

#include "embed/host.h"

static void lend_loop(host *h, uv_loop_t *loop) {
    assert_int_equal(uv_loop_init(loop), 0);
    h->loop = loop;
    assert_ok(h, weir_use_loop(h->runtime, loop, &h->error));
}

/* Fails if one of weir's handles is still there. */
static void free_with_loop(host *h) {
    host_free(h);
    if (!h->loop) return;
    uv_run(h->loop, UV_RUN_NOWAIT);
    assert_int_equal(uv_loop_close(h->loop), 0);
}

static void run_in_own_lua(void *L, weir_call *call, const char *json, size_t length) {
    lua_getglobal(L, "twice");
    lua_pushlstring(L, json, length);
    lua_call(L, 1, 1);
    const char *result = lua_tolstring(L, -1, &length);
    weir_call_return(call, result, length);
    lua_pop(L, 1);
}

TEST(a_hosts_own_lua_state_keeps_its_compiler_its_libraries_and_its_globals) {
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    assert_false(luaL_dostring(L, "mine = 1; function twice(n) return n * 2 end"));
    host h;
    host_create(&h);
    assert_ok(&h, weir_add_function(h.runtime, "twice", run_in_own_lua, L, &h.error));
    host_start(&h, PIPELINE("weir.config { limits = { cpu = '100ms' } }\n"
                            "assert(rawget(_G, 'mine') == nil)\n"
                            "weir.on('*', function(ev)\n"
                            "  while ev.id == 'endless' do end\n"
                            "  return weir.reject(weir.host.twice(209), 'from the other state')\n"
                            "end)"));
    const char *check = "local sum = 0; for i = 1, 1e6 do sum = sum + i end\n"
                        "assert(mine and jit.status() and not debug.gethook() and io and require 'ffi')\n"
                        "assert(not package.loaded.weir and not pcall(error))";
    assert_int_equal(host_ask(&h, NULL, EVENT("a", "")), 418);
    assert_true(host_submit(&h, "endless"));
    assert_false(luaL_dostring(L, check));
    host_await(&h, &h.answered, 2);
    assert_int_equal(h.status, 500);
    host_free(&h);
    assert_false(luaL_dostring(L, check));
    lua_close(L);
}

static int connect_to(const host *h) {
    long port = strtol(strrchr(weir_address(h->runtime), ':') + 1, NULL, 10);
    struct sockaddr_in address = {AF_INET, htons((uint16_t)port), {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(connect(fd, (struct sockaddr *)&address, sizeof address), 0);
    return fd;
}

/* The first write of the answer draws a reset, and the next one would draw SIGPIPE. */
static void hang_up_on_large_answers(bool on_own_loop) {
    host h;
    uv_loop_t loop;
    host_create(&h);
    if (on_own_loop) lend_loop(&h, &loop);
    assert_ok(&h, weir_set(h.runtime, "listen", "127.0.0.1:0", &h.error));
    host_start(&h, PIPELINE("local out, large = weir.sink('out', { host = true }), ('x'):rep(8e6)\n"
                            "weir.config { limits = { cpu = '30s' } }\n"
                            "weir.on('*', function(ev)\n"
                            "  weir.reply { type = 'r', datacontenttype = 'text/plain', data = large }\n"
                            "  out:send(ev)\n"
                            "end)"));
    slice request = SLICE("POST / HTTP/1.1\r\nhost: a\r\ncontent-length: 0\r\nce-specversion: 1.0\r\n"
                          "ce-id: a\r\nce-source: /s\r\nce-type: t\r\n\r\n");
    for (size_t i = 1; i <= 3; i++) {
        int fd = connect_to(&h);
        assert_int_equal(write(fd, request.ptr, request.len), request.len);
        close(fd);
        host_await(&h, &h.offered, i);
    }
    assert_ok(&h, weir_stop(h.runtime, 30000, NULL, &h.error));
    free_with_loop(&h);
}

TEST(a_host_that_leaves_sigpipe_at_its_default_survives_senders_that_hang_up) {
    signal(SIGPIPE, SIG_DFL);
    hang_up_on_large_answers(false);
    hang_up_on_large_answers(true);
}

TEST(no_signal_is_handled_ignored_or_blocked_on_the_hosts_behalf) {
    struct sigaction before[NSIG] = {0};
    sigset_t blocked_before, blocked;
    for (int number = 1; number < NSIG; number++)
        sigaction(number, NULL, &before[number]);
    pthread_sigmask(SIG_SETMASK, NULL, &blocked_before);

    host h;
    host_create(&h);
    assert_ok(&h, weir_set(h.runtime, "listen", "127.0.0.1:0", &h.error));
    host_start(&h, FORWARD);
    assert_int_equal(host_ask(&h, NULL, EVENT("a", "")), 202);
    pthread_sigmask(SIG_SETMASK, NULL, &blocked);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction now = {0};
        sigaction(number, NULL, &now);
        assert_true(now.sa_handler == before[number].sa_handler);
        assert_int_equal(sigismember(&blocked, number), sigismember(&blocked_before, number));
    }
    host_free(&h);
}

TEST(on_a_lent_loop_callbacks_run_on_its_thread_and_never_inside_the_call) {
    unit_folder folder = unit_folder_make();
    host h;
    uv_loop_t loop;
    host_create(&h);
    lend_loop(&h, &loop);
    assert_ok(&h, weir_set(h.runtime, "queue", "disk", &h.error));
    assert_ok(&h, weir_set(h.runtime, "data-dir", folder.path, &h.error));
    assert_ok(&h, weir_set(h.runtime, "watch", "true", &h.error));
    host_start(&h, FORWARD);
    assert_true(host_submit(&h, "a"));
    assert_int_equal(h.answered, 0);
    while (!h.offered || !h.answered)
        uv_run(&loop, UV_RUN_ONCE);
    assert_true(pthread_equal(h.last_thread, pthread_self()));

    assert_ok(&h, weir_reload(h.runtime, &h.error));
    assert_true(host_submit(&h, "b"));
    assert_ok(&h, weir_stop(h.runtime, -1, NULL, &h.error));
    assert_int_equal(h.accepted, 2);
    char *status = weir_status(h.runtime, &h.error);
    assert_ok(&h, status != NULL);
    assert_contains(status, "\"generation\":2");
    weir_free_text(status);
    free_with_loop(&h);
    unit_folder_remove(folder.path);
}

static void submit_before_wait(uv_prepare_t *handle) {
    host *h = handle->data;
    assert_true(host_submit(h, "a"));
    assert_int_equal(uv_backend_timeout(h->loop), 0);
    uv_close((uv_handle_t *)handle, NULL);
}

TEST(a_submission_just_before_the_loop_waits_keeps_it_awake) {
    host h;
    uv_loop_t loop;
    host_create(&h);
    lend_loop(&h, &loop);
    host_start(&h, FORWARD);
    /* libuv runs these in one order and then in the other, so one of the two comes after weir's own. */
    for (size_t count = 1; count <= 2; count++) {
        for (int i = 0; i < 10; i++)
            uv_run(&loop, UV_RUN_NOWAIT);
        uv_prepare_t before_wait = {.data = &h};
        uv_prepare_init(&loop, &before_wait);
        uv_prepare_start(&before_wait, submit_before_wait);
        host_await(&h, &h.answered, count);
    }
    free_with_loop(&h);
}

static void *reload_and_submit(void *argument) {
    host *h = argument;
    weir_reload(h->runtime, NULL);
    host_submit(h, "a");
    return NULL;
}

TEST(other_threads_reach_a_runtime_on_a_lent_loop) {
    host h;
    uv_loop_t loop;
    host_create(&h);
    lend_loop(&h, &loop);
    host_start(&h, FORWARD);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, reload_and_submit, &h), 0);
    while (!h.offered)
        uv_run(&loop, UV_RUN_ONCE);
    pthread_join(thread, NULL);
    assert_contains(buffer_text(&h.log), "version 2 is serving");
    free_with_loop(&h);
}

TEST(a_lent_loop_runs_one_worker_only) {
    host h;
    uv_loop_t loop;
    host_create(&h);
    lend_loop(&h, &loop);
    assert_ok(&h, weir_set(h.runtime, "workers", "2", &h.error));
    assert_false(weir_load_string(h.runtime, NULL, FORWARD, &h.error));
    assert_contains(h.error.message, "one worker");
    free_with_loop(&h);
}

static bool was_refused(bool ok, weir_error *error) {
    bool refused = !ok && strstr(error->message, "a callback cannot");
    *error = (weir_error){""};
    return refused;
}

static bool blocking_calls_are_refused(weir *runtime) {
    weir_error e = {""};
    return was_refused(weir_stop(runtime, 0, NULL, &e), &e) && was_refused(weir_reload(runtime, &e), &e) &&
           was_refused(weir_load_string(runtime, NULL, FORWARD, &e), &e) &&
           was_refused(weir_load_file(runtime, "p.lua", &e), &e) &&
           was_refused(weir_status(runtime, &e), &e) && was_refused(weir_start(runtime, &e), &e);
}

static void block_in_function(void *h, weir_call *call, const char *json, size_t length) {
    if (blocking_calls_are_refused(((host *)h)->runtime)) weir_call_return(call, json, length);
}

static void block_in_sink(void *h, weir_delivery *delivery, const char *json, size_t length) {
    if (blocking_calls_are_refused(((host *)h)->runtime)) host_on_event(h, delivery, json, length);
}

static void block_in_result(void *h, int status, const char *json, size_t length) {
    if (blocking_calls_are_refused(((host *)h)->runtime)) host_on_result(h, status, json, length);
}

TEST(a_blocking_call_from_a_callback_fails_rather_than_hangs) {
    for (int on_own_loop = 0; on_own_loop < 2; on_own_loop++) {
        host h;
        uv_loop_t loop;
        host_create(&h);
        if (on_own_loop) lend_loop(&h, &loop);
        assert_ok(&h, weir_add_function(h.runtime, "block", block_in_function, &h, &h.error));
        assert_ok(&h, weir_add_sink(h.runtime, "block", block_in_sink, &h, &h.error));
        host_start(&h, PIPELINE("local out = weir.sink('block', { host = true })\n"
                                "weir.on('*', function(ev) assert(weir.host.block(1)); out:send(ev) end)"));
        slice json = SLICE(EVENT("a", ""));
        assert_true(weir_submit(h.runtime, NULL, json.ptr, json.len, block_in_result, &h, NULL));
        host_await(&h, &h.accepted, 1);
        host_await(&h, &h.offered, 1);
        assert_ok(&h, weir_stop(h.runtime, -1, NULL, &h.error));
        free_with_loop(&h);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_hosts_own_lua_state_keeps_its_compiler_its_libraries_and_its_globals),
        cmocka_unit_test(a_host_that_leaves_sigpipe_at_its_default_survives_senders_that_hang_up),
        cmocka_unit_test(no_signal_is_handled_ignored_or_blocked_on_the_hosts_behalf),
        cmocka_unit_test(on_a_lent_loop_callbacks_run_on_its_thread_and_never_inside_the_call),
        cmocka_unit_test(a_submission_just_before_the_loop_waits_keeps_it_awake),
        cmocka_unit_test(other_threads_reach_a_runtime_on_a_lent_loop),
        cmocka_unit_test(a_lent_loop_runs_one_worker_only),
        cmocka_unit_test(a_blocking_call_from_a_callback_fails_rather_than_hangs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
