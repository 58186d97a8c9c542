#include "trial/stage.h"

#include <stdlib.h>

#include "base/units.h"

/* A call's `running.state`. Without one, it is about to fail for want of memory. */
typedef struct {
    uint64_t id;
    list *waits_in;
    int64_t deadline_ms;
    http_response response; /* Unless its status is 0, which means `failure`. */
    error failure;
    arena memory;
} part;

static stage *stage_of(http_client *client) {
    return CONTAINER_OF(client, stage, client);
}

static void move(http_call *call, list *to) {
    part *p = call->running.state;
    if (p->waits_in) list_remove(p->waits_in, &call->running.link);
    p->waits_in = to;
    if (to) list_append(to, &call->running.link);
}

static part *detach(http_call *call) {
    const stage *s = call->running.owner;
    part *p = call->running.state;
    if (p) move(call, NULL);
    timer_stop(s->loop, &call->running.timer);
    call->running.owner = call->running.state = NULL;
    return p;
}

static void part_free(part *p) {
    if (p) arena_free(&p->memory);
    free(p);
}

static void on_due(timer *t) {
    http_call *call = CONTAINER_OF(t, http_call, running.timer);
    part *p = detach(call);
    if (!p)
        call->done(call, NULL, &(error){ERROR_NO_MEMORY, "out of memory"});
    else if (p->response.status)
        call->done(call, &p->response, NULL);
    else
        call->done(call, NULL, &p->failure);
    part_free(p);
}

static void start(http_client *client, http_call *call) {
    stage *s = stage_of(client);
    part *p = calloc(1, sizeof *p);
    call->running.owner = s;
    call->running.state = p;
    call->running.link = (list_link){0};
    call->running.timer = (timer){.fire = on_due};
    if (!p || call->timeout_ms) timer_start(s->loop, &call->running.timer, p ? call->timeout_ms : 0);
    if (!p) return;
    p->id = ++s->last_id;
    p->deadline_ms = call->timeout_ms ? loop_now_ms(s->loop) + call->timeout_ms : INT64_MAX;
    error_format(&p->failure, ERROR_UNAVAILABLE, "timed out after %s waiting for %.*s",
                 units_duration(call->timeout_ms).text, SLICE_ARG(call->url->authority));
    p->waits_in = &s->untaken;
    list_append(&s->untaken, &call->running.link);
}

static void cancel(http_client *client, http_call *call) {
    if (call->running.owner == stage_of(client)) part_free(detach(call));
}

void stage_init(stage *s, loop *l) {
    s->client = (http_client){start, cancel};
    s->loop = l;
}

const http_call *stage_take(stage *s, uint64_t *id) {
    if (!s->untaken.first) return NULL;
    http_call *call = CONTAINER_OF(s->untaken.first, http_call, running.link);
    move(call, &s->taken);
    *id = ((part *)call->running.state)->id;
    return call;
}

/* The call, now due after `delay_ms`; or NULL if it is gone, or times out first. */
static http_call *schedule(stage *s, uint64_t id, int64_t delay_ms) {
    list_each (link, &s->taken) {
        http_call *call = CONTAINER_OF(link, http_call, running.link);
        const part *p = call->running.state;
        if (p->id != id) continue;
        move(call, NULL);
        if (delay_ms >= p->deadline_ms - loop_now_ms(s->loop)) return NULL;
        timer_start(s->loop, &call->running.timer, delay_ms);
        return call;
    }
    return NULL;
}

static bool copy_response(const http_response *from, size_t max_body, arena *memory, http_response *to) {
    header_list headers = from->headers;
    slice body = arena_copy(memory, slice_take(from->body, max_body));
    if (!body.ptr || !header_list_keep(&headers, memory)) return false;
    *to = (http_response){from->status, headers, body, body.len < from->body.len};
    return true;
}

void stage_answer(stage *s, uint64_t id, const http_response *response, int64_t delay_ms) {
    const http_call *call = schedule(s, id, delay_ms);
    if (!call) return;
    part *p = call->running.state;
    if (response->body.len > call->max_body && !call->truncate)
        error_format(&p->failure, ERROR_TOO_LARGE, "the response of %.*s is larger than %s",
                     SLICE_ARG(call->url->authority), units_size(call->max_body).text);
    else if (!copy_response(response, call->max_body, &p->memory, &p->response))
        error_no_memory(&p->failure);
}

void stage_fail(stage *s, uint64_t id, slice cause, int64_t delay_ms) {
    const http_call *call = schedule(s, id, delay_ms);
    if (!call) return;
    part *p = call->running.state;
    error_format(&p->failure, ERROR_UNAVAILABLE, "%.*s: %.*s", SLICE_ARG(call->url->authority),
                 SLICE_ARG(cause));
}

void stage_ignore(stage *s, uint64_t id) {
    schedule(s, id, INT64_MAX);
}
