#include "base/thread.h"

#include <signal.h>
#include <stdlib.h>

/* Fixed, because the guards on scripts' recursion count on it. Untouched pages cost nothing. */
enum { STACK_SIZE = 8 << 20 };

bool thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument, error *err) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    sigset_t blocked, before;
    sigfillset(&blocked);
    const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        sigdelset(&blocked, faults[i]);

    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    int status = pthread_create(thread, &attributes, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    if (status) return error_errno(err, status, "cannot start the thread %s", name);
    pthread_setname_np(*thread, name);
    return true;
}

struct task_thread {
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    list tasks;
    bool ending;
};

static task *next_task(task_thread *thread) {
    pthread_mutex_lock(&thread->lock);
    while (!thread->tasks.first && !thread->ending)
        pthread_cond_wait(&thread->changed, &thread->lock);
    list_link *link = list_shift(&thread->tasks);
    pthread_mutex_unlock(&thread->lock);
    return link ? CONTAINER_OF(link, task, link) : NULL;
}

static void *run_tasks(void *thread) {
    for (task *t; (t = next_task(thread));)
        t->run(t);
    return NULL;
}

static void release(task_thread *thread) {
    pthread_cond_destroy(&thread->changed);
    pthread_mutex_destroy(&thread->lock);
    free(thread);
}

task_thread *task_thread_create(const char *name, error *err) {
    task_thread *thread = calloc(1, sizeof *thread);
    if (!thread) {
        error_no_memory(err);
        return NULL;
    }
    pthread_mutex_init(&thread->lock, NULL);
    pthread_cond_init(&thread->changed, NULL);
    if (thread_start(&thread->thread, name, run_tasks, thread, err)) return thread;
    release(thread);
    return NULL;
}

void task_thread_post(task_thread *thread, task *t) {
    pthread_mutex_lock(&thread->lock);
    list_append(&thread->tasks, &t->link);
    pthread_cond_signal(&thread->changed);
    pthread_mutex_unlock(&thread->lock);
}

void task_thread_free(task_thread *thread) {
    if (!thread) return;
    pthread_mutex_lock(&thread->lock);
    thread->ending = true;
    pthread_cond_signal(&thread->changed);
    pthread_mutex_unlock(&thread->lock);
    pthread_join(thread->thread, NULL);
    release(thread);
}
