/* Carries a host's events from any thread to a worker. */
#include <stdlib.h>

#include "engine/parts.h"

typedef struct {
    task task;
    worker *worker;
    responder reply;
    size_t path_len, json_len;
    char bytes[];
} submission;

/* With what ingress holds for it, roughly. */
static size_t cost_of(const submission *s) {
    return s->json_len + 4096;
}

static void on_answered(task *t) {
    submission *s = CONTAINER_OF(t, submission, task);
    s->worker->engine->submitted_bytes -= cost_of(s);
    free(s);
}

static void on_answer(void *context, int status, slice header_lines, slice body) {
    submission *s = context;
    s->reply.send(s->reply.context, status, header_lines, body);
    /* Ingress borrows the bytes until this call has returned. */
    s->task.run = on_answered;
    loop_defer(s->worker->loop, &s->task);
}

static void on_arrival(task *t) {
    submission *s = CONTAINER_OF(t, submission, task);
    ingress_submit(s->worker->ingress, (slice){s->bytes, s->path_len},
                   (slice){s->bytes + s->path_len, s->json_len}, (responder){on_answer, s});
}

bool engine_submit(engine *e, slice path, slice json, responder reply, error *err) {
    if (!e->generation) return error_set(err, ERROR_INVALID, "no pipeline is loaded");
    submission *s = malloc(sizeof *s + path.len + json.len);
    if (!s) return error_no_memory(err);
    *s = (submission){.task.run = on_arrival, .reply = reply, .path_len = path.len, .json_len = json.len};
    if (path.len) memcpy(s->bytes, path.ptr, path.len);
    if (json.len) memcpy(s->bytes + path.len, json.ptr, json.len);

    /* Posting under the lock puts every submission ahead of the drain's own messages. */
    pthread_mutex_lock(&e->lock);
    bool draining = e->draining;
    bool room = e->submitted_bytes == 0 || e->submitted_bytes + cost_of(s) <= e->limits.buffered;
    if (!draining && room) {
        e->submitted_bytes += cost_of(s);
        s->worker = &e->workers[e->next_submission++ % e->worker_count];
        loop_post(s->worker->loop, &s->task);
    }
    pthread_mutex_unlock(&e->lock);
    if (!draining && room) return true;
    free(s);
    return error_set(err, ERROR_UNAVAILABLE, "%s",
                     draining ? "weir is stopping"
                              : "too much is waiting for an answer (limits.buffered); try again later");
}
