/* weir's own threads. They take no signals, so a host's handlers run where the host expects. */
#pragma once

#include <pthread.h>

#include "base/loop.h"

/* `name` shows in top and perf, and is at most 15 bytes long. */
bool thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument, error *err);

/* A thread that runs blocking tasks one at a time, in order, so that no loop has to. */
typedef struct task_thread task_thread;

task_thread *task_thread_create(const char *name, error *err);

/* From any thread. A task reports back with loop_post. */
void task_thread_post(task_thread *thread, task *t);

/* Runs what was posted, then ends the thread. */
void task_thread_free(task_thread *thread);

/* A loop that runs on a thread of its own. */
typedef struct loop_thread loop_thread;

loop_thread *loop_thread_create(const char *name, error *err);
loop *loop_thread_loop(const loop_thread *thread);

/* Once all that ran on the loop has been closed: gives it a last turn, and ends the thread. */
void loop_thread_free(loop_thread *thread);

/* Runs a function on the loop's thread, and waits for it. On that thread, it is simply called. */
void loop_call(loop *l, void (*function)(void *argument), void *argument);

/* For one thread to wait until another has done something. */
typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool open;
} latch;

#define LATCH_CLOSED ((latch){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, false})

void latch_open(latch *l);

/* Also ends the latch. */
void latch_wait(latch *l);
