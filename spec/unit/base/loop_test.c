/* Loops, virtual and real, and the threads that post to them. */
#include "unit.h"

#include <signal.h>
#include <uv.h>

#include "base/loop.h"
#include "base/thread.h"

typedef struct actor actor;

typedef struct {
    loop *loop;
    virtual_clock clock;
    uv_loop_t uv;
    buffer trace;
} stage;

/* Writes its name in the trace when its task runs or its timer fires, and then does `then`. */
struct actor {
    stage *stage;
    char name;
    void (*then)(actor *);
    actor *other;
    task task;
    timer timer;
    int64_t acted_at_ms;
};

static void act(actor *a) {
    if (a->name) buffer_add_char(&a->stage->trace, a->name);
    a->acted_at_ms = loop_now_ms(a->stage->loop);
    if (a->then) a->then(a);
}

static void on_task(task *t) {
    act(CONTAINER_OF(t, actor, task));
}

static void on_timer(timer *t) {
    act(CONTAINER_OF(t, actor, timer));
}

static actor cast(stage *s, char name, void (*then)(actor *), actor *other) {
    return (actor){s, name, then, other, .task.run = on_task, .timer.fire = on_timer};
}

static void open_virtual(stage *s) {
    *s = (stage){0};
    error err;
    s->loop = loop_create_virtual(&s->clock, &err);
    assert_non_null(s->loop);
}

static void close_virtual(stage *s, const char *trace) {
    assert_string_equal(buffer_text(&s->trace), trace);
    loop_close(s->loop);
    buffer_free(&s->trace);
}

static void open_real(stage *s) {
    *s = (stage){0};
    error err;
    assert_int_equal(uv_loop_init(&s->uv), 0);
    s->loop = loop_create(&s->uv, &err);
    assert_non_null(s->loop);
}

/* Runs until an actor closes the loop, which must leave no handle behind. */
static void run_real(stage *s, const char *trace) {
    uv_run(&s->uv, UV_RUN_DEFAULT);
    assert_int_equal(uv_loop_close(&s->uv), 0);
    assert_string_equal(buffer_text(&s->trace), trace);
    buffer_free(&s->trace);
}

static void end_the_play(actor *a) {
    loop_close(a->stage->loop);
}

static void silence_other(actor *a) {
    loop_cancel(&a->other->task);
    timer_stop(a->stage->loop, &a->other->timer);
}

static void defer_other(actor *a) {
    loop_defer(a->stage->loop, &a->other->task);
}

static void defer_again(actor *a) {
    loop_defer(a->stage->loop, &a->task);
}

static void yield_again(actor *a) {
    loop_yield(a->stage->loop, &a->task);
}

static void fire_again(actor *a) {
    timer_start(a->stage->loop, &a->timer, 0);
}

TEST(tasks_run_once_in_order_and_yielded_ones_last) {
    stage s;
    open_virtual(&s);
    actor c = cast(&s, 'c', NULL, NULL), y = cast(&s, 'y', NULL, NULL);
    actor a = cast(&s, 'a', defer_other, &c), b = cast(&s, 'b', NULL, NULL);
    loop_yield(s.loop, &y.task);
    loop_defer(s.loop, &a.task);
    loop_post(s.loop, &b.task);
    loop_defer(s.loop, &a.task);
    assert_int_equal(s.trace.len, 0);
    loop_advance(s.loop, 0);
    close_virtual(&s, "abcy");
}

TEST(a_task_or_timer_that_is_already_due_can_be_taken_back) {
    stage s;
    open_virtual(&s);
    actor b = cast(&s, 'b', NULL, NULL), a = cast(&s, 'a', silence_other, &b);
    loop_defer(s.loop, &a.task);
    loop_defer(s.loop, &b.task);
    loop_advance(s.loop, 0);
    timer_start(s.loop, &a.timer, 5);
    timer_start(s.loop, &b.timer, 5);
    loop_advance(s.loop, 10);
    assert_false(timer_running(s.loop, &a.timer) || timer_running(s.loop, &b.timer));
    close_virtual(&s, "aa");
}

TEST(virtual_timers_fire_at_their_times_in_the_order_started) {
    stage s;
    open_virtual(&s);
    actor a = cast(&s, 'a', NULL, NULL), b = cast(&s, 'b', NULL, NULL), c = cast(&s, 'c', NULL, NULL);
    assert_int_equal(loop_next_timer_ms(s.loop), -1);
    timer_start(s.loop, &a.timer, 10);
    timer_start(s.loop, &b.timer, 100);
    timer_start(s.loop, &a.timer, 100);
    timer_start(s.loop, &c.timer, INT64_MAX);
    loop_advance(s.loop, 99);
    assert_int_equal(s.trace.len, 0);
    assert_int_equal(loop_next_timer_ms(s.loop), 1);
    loop_advance(s.loop, 901);
    assert_int_equal(a.acted_at_ms, 100);
    assert_int_equal(loop_wall_ms(s.loop), 1000);
    close_virtual(&s, "ba");
}

TEST(a_real_timer_that_is_moved_fires_at_its_new_time) {
    stage s;
    open_real(&s);
    actor a = cast(&s, 'a', NULL, NULL), z = cast(&s, 'z', end_the_play, NULL);
    timer_start(s.loop, &a.timer, 3600000);
    timer_start(s.loop, &z.timer, 3600000);
    uv_run(&s.uv, UV_RUN_NOWAIT);
    int64_t start = loop_now_ms(s.loop);
    timer_start(s.loop, &a.timer, 1);
    timer_start(s.loop, &z.timer, 20);
    run_real(&s, "az");
    assert_true(z.acted_at_ms >= start + 20);
}

TEST(work_that_never_ends_does_not_starve_a_timer) {
    stage s;
    open_real(&s);
    actor deferring = cast(&s, 0, defer_again, NULL), yielding = cast(&s, 0, yield_again, NULL);
    actor firing = cast(&s, 0, fire_again, NULL), z = cast(&s, 'z', end_the_play, NULL);
    defer_again(&deferring);
    yield_again(&yielding);
    fire_again(&firing);
    timer_start(s.loop, &z.timer, 10);
    run_real(&s, "z");
}

TEST(a_loop_may_be_closed_from_any_of_its_callbacks) {
    void (*const ways[])(actor *) = {defer_again, yield_again, fire_again};
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        stage s;
        open_real(&s);
        actor z = cast(&s, 'z', end_the_play, NULL), late = cast(&s, 'l', NULL, NULL);
        ways[i](&z);
        ways[i](&late);
        run_real(&s, "z");
    }
}

/* Work that goes to a task thread, and comes back as its actor's task. */
typedef struct {
    task away;
    actor home;
    bool takes_signals;
} errand;

static void run_errand(task *t) {
    errand *e = CONTAINER_OF(t, errand, away);
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    e->takes_signals = !sigismember(&blocked, SIGTERM) || !sigismember(&blocked, SIGPIPE);
    loop_post(e->home.stage->loop, &e->home.task);
}

TEST(a_thread_that_takes_no_signals_runs_tasks_and_reports_back_in_order) {
    for (int round = 0; round < 50; round++) {
        stage s;
        open_real(&s);
        error err;
        task_thread *thread = task_thread_create("errands", &err);
        assert_non_null(thread);
        errand errands[26];
        for (size_t i = 0; i < COUNT_OF(errands); i++) {
            actor home = cast(&s, (char)('a' + i), i + 1 == COUNT_OF(errands) ? end_the_play : NULL, NULL);
            errands[i] = (errand){.away.run = run_errand, .home = home};
            task_thread_post(thread, &errands[i].away);
        }
        run_real(&s, "abcdefghijklmnopqrstuvwxyz");
        task_thread_free(thread);
        assert_false(errands[0].takes_signals);
    }
}

TEST(a_thread_finishes_its_tasks_before_it_ends) {
    stage s;
    open_virtual(&s);
    error err;
    task_thread *thread = task_thread_create("errands", &err);
    assert_non_null(thread);
    errand e = {.away.run = run_errand, .home = cast(&s, 'a', NULL, NULL)};
    task_thread_post(thread, &e.away);
    task_thread_free(thread);
    loop_advance(s.loop, 0);
    close_virtual(&s, "a");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tasks_run_once_in_order_and_yielded_ones_last),
        cmocka_unit_test(a_task_or_timer_that_is_already_due_can_be_taken_back),
        cmocka_unit_test(virtual_timers_fire_at_their_times_in_the_order_started),
        cmocka_unit_test(a_real_timer_that_is_moved_fires_at_its_new_time),
        cmocka_unit_test(work_that_never_ends_does_not_starve_a_timer),
        cmocka_unit_test(a_loop_may_be_closed_from_any_of_its_callbacks),
        cmocka_unit_test(a_thread_that_takes_no_signals_runs_tasks_and_reports_back_in_order),
        cmocka_unit_test(a_thread_finishes_its_tasks_before_it_ends),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
