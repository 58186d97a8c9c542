/* An event loop on the main thread, for the commands that wait for the network. */
#pragma once

#include <uv.h>

#include "base/loop.h"

/* It must not move while it is open. */
typedef struct main_loop {
    loop *loop;
    uv_loop_t uv;
    uv_signal_t signals[2];
    size_t signal_count;
    void (*on_stop_signal)(struct main_loop *);
} main_loop;

bool main_loop_open(main_loop *m, error *err);

/* From now on SIGINT and SIGTERM call this on the loop, and do not end the process. */
bool main_loop_catch_signals(main_loop *m, void (*on_stop_signal)(main_loop *), error *err);

/* Runs until a callback calls main_loop_stop. It may then be run again. */
void main_loop_run(main_loop *m);
void main_loop_stop(main_loop *m);

/* Close all that uses the loop first. */
void main_loop_close(main_loop *m);
