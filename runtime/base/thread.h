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
