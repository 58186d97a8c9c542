#include "cli/main_loop.h"

#include <signal.h>

bool main_loop_open(main_loop *m, error *err) {
    *m = (main_loop){0};
    int status = uv_loop_init(&m->uv);
    if (status < 0) return error_errno(err, -status, "cannot start an event loop");
    m->loop = loop_create(&m->uv, err);
    if (!m->loop) uv_loop_close(&m->uv);
    return m->loop != NULL;
}

static void on_signal(uv_signal_t *handle, int number) {
    (void)number;
    main_loop *m = CONTAINER_OF(handle->loop, main_loop, uv);
    m->on_stop_signal(m);
}

bool main_loop_catch_signals(main_loop *m, void (*on_stop_signal)(main_loop *), error *err) {
    static const int numbers[COUNT_OF(m->signals)] = {SIGINT, SIGTERM};
    m->on_stop_signal = on_stop_signal;
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        int status = uv_signal_init(&m->uv, &m->signals[i]);
        if (status == 0) status = uv_signal_start(&m->signals[m->signal_count++], on_signal, numbers[i]);
        if (status < 0) return error_errno(err, -status, "cannot catch signals");
    }
    return true;
}

void main_loop_run(main_loop *m) {
    uv_run(&m->uv, UV_RUN_DEFAULT);
}

void main_loop_stop(main_loop *m) {
    uv_stop(&m->uv);
}

void main_loop_close(main_loop *m) {
    for (size_t i = 0; i < m->signal_count; i++)
        uv_close((uv_handle_t *)&m->signals[i], NULL);
    loop_close(m->loop);
    /* A stop that is still pending ends the first run early. */
    while (uv_run(&m->uv, UV_RUN_DEFAULT))
        continue;
    uv_loop_close(&m->uv);
}
