#include "base/thread.h"

#include <signal.h>
#include <stdlib.h>
#include <uv.h>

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

void latch_open(latch *l) {
    pthread_mutex_lock(&l->lock);
    l->open = true;
    pthread_cond_signal(&l->changed);
    pthread_mutex_unlock(&l->lock);
}

void latch_wait(latch *l) {
    pthread_mutex_lock(&l->lock);
    while (!l->open)
        pthread_cond_wait(&l->changed, &l->lock);
    pthread_mutex_unlock(&l->lock);
    pthread_cond_destroy(&l->changed);
    pthread_mutex_destroy(&l->lock);
}

typedef struct {
    task task;
    void (*function)(void *);
    void *argument;
    latch done;
} call;

static void on_call(task *t) {
    call *c = CONTAINER_OF(t, call, task);
    c->function(c->argument);
    latch_open(&c->done);
}

void loop_call(loop *l, void (*function)(void *), void *argument) {
    if (loop_is_mine(l)) {
        function(argument);
        return;
    }
    call c = {.task.run = on_call, .function = function, .argument = argument, .done = LATCH_CLOSED};
    loop_post(l, &c.task);
    latch_wait(&c.done);
}

struct loop_thread {
    pthread_t thread;
    uv_loop_t uv;
    loop *loop;
    latch adopted;
    task last_turn;
};

static void *run_loop(void *argument) {
    loop_thread *thread = argument;
    loop_adopt(thread->loop);
    latch_open(&thread->adopted);
    uv_run(&thread->uv, UV_RUN_DEFAULT);
    return NULL;
}

static bool start_loop(loop_thread *thread, const char *name, error *err) {
    int status = uv_loop_init(&thread->uv);
    if (status < 0) return error_errno(err, -status, "cannot make an event loop");
    thread->adopted = LATCH_CLOSED;
    thread->loop = loop_create(&thread->uv, err);
    if (thread->loop && thread_start(&thread->thread, name, run_loop, thread, err)) {
        latch_wait(&thread->adopted);
        return true;
    }
    loop_close(thread->loop);
    uv_run(&thread->uv, UV_RUN_DEFAULT);
    uv_loop_close(&thread->uv);
    return false;
}

loop_thread *loop_thread_create(const char *name, error *err) {
    loop_thread *thread = calloc(1, sizeof *thread);
    if (thread ? start_loop(thread, name, err) : error_no_memory(err)) return thread;
    free(thread);
    return NULL;
}

loop *loop_thread_loop(const loop_thread *thread) {
    return thread->loop;
}

static void on_last_turn(task *t) {
    loop_close(CONTAINER_OF(t, loop_thread, last_turn)->loop);
}

static void on_ending(task *t) {
    t->run = on_last_turn;
    loop_yield(CONTAINER_OF(t, loop_thread, last_turn)->loop, t);
}

void loop_thread_free(loop_thread *thread) {
    if (!thread) return;
    thread->last_turn.run = on_ending;
    loop_post(thread->loop, &thread->last_turn);
    pthread_join(thread->thread, NULL);
    uv_loop_close(&thread->uv);
    free(thread);
}
