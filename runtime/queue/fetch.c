/* A fetch asks the back end; if it gets nothing and may wait, it sleeps on its own loop until it is
 * stirred, its timer fires or it is interrupted. Whoever takes it out of `sleeper` wakes it. */
#include "queue/backend.h"

static void ask(queue_fetch *fetch) {
    queue_destination *destination = fetch->destination;
    pthread_mutex_lock(&destination->lock);
    destination->stirred = false;
    pthread_mutex_unlock(&destination->lock);
    queue *q = fetch->internal.owner;
    q->backend->fetch(q, fetch);
}

static void finish(queue_fetch *fetch) {
    fetch->internal.running = false;
    fetch->done(fetch);
}

static void on_woken(task *t) {
    queue_fetch *fetch = CONTAINER_OF(t, queue_fetch, internal.task);
    timer_stop(fetch->loop, &fetch->internal.timer);
    if (fetch->internal.interrupted)
        finish(fetch);
    else
        ask(fetch);
}

void queue_destination_stir(queue_destination *destination) {
    pthread_mutex_lock(&destination->lock);
    queue_fetch *sleeper = destination->sleeper;
    destination->sleeper = NULL;
    destination->stirred = true;
    pthread_mutex_unlock(&destination->lock);
    if (sleeper) loop_post(sleeper->loop, &sleeper->internal.task);
}

static void on_due(timer *t) {
    queue_destination_stir(CONTAINER_OF(t, queue_fetch, internal.timer)->destination);
}

static void fall_asleep(queue_fetch *fetch) {
    queue_destination *destination = fetch->destination;
    fetch->internal.task.run = on_woken;
    pthread_mutex_lock(&destination->lock);
    bool stirred = destination->stirred;
    if (!stirred) destination->sleeper = fetch;
    pthread_mutex_unlock(&destination->lock);

    int64_t due_ms = fetch->internal.next_due_ms;
    if (stirred)
        ask(fetch);
    else if (due_ms != QUEUE_NEVER)
        timer_start(fetch->loop, &fetch->internal.timer, due_ms - clock_now_ms(fetch->internal.owner->clock));
}

static void on_answered(task *t) {
    queue_fetch *fetch = CONTAINER_OF(t, queue_fetch, internal.task);
    if (fetch->count || !fetch->wait || fetch->since_at_most_ms || fetch->internal.interrupted)
        finish(fetch);
    else
        fall_asleep(fetch);
}

void queue_fetch_answer(queue_fetch *fetch, int64_t next_due_ms) {
    fetch->internal.next_due_ms = next_due_ms;
    fetch->internal.task.run = on_answered;
    loop_post(fetch->loop, &fetch->internal.task);
}

void queue_fetch_start(queue *q, queue_fetch *fetch) {
    fetch->items = NULL;
    fetch->count = 0;
    fetch->internal.owner = q;
    fetch->internal.timer.fire = on_due;
    fetch->internal.running = true;
    fetch->internal.interrupted = false;
    ask(fetch);
}

void queue_fetch_interrupt(queue *q, queue_fetch *fetch) {
    (void)q;
    if (!fetch->internal.running) return;
    fetch->internal.interrupted = true;
    queue_destination_stir(fetch->destination);
}
