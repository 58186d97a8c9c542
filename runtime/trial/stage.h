/* The network of a trial: an HTTP client that sends nothing. Its owner takes each call that was made, and
 * says what becomes of it. A call that gets no answer in time fails as a real one would.
 * For one loop's thread. */
#pragma once

#include "base/arena.h"
#include "http/client.h"

/* Zero it, and call stage_init. It holds nothing once its calls have ended or been cancelled. */
typedef struct {
    http_client client;
    loop *loop;
    list untaken, taken;
    uint64_t last_id;
} stage;

void stage_init(stage *s, loop *l);

/* The oldest call that has not been taken yet, or NULL. It is valid until the loop next turns. */
const http_call *stage_take(stage *s, uint64_t *id);

/* These settle a call that was taken, after `delay_ms`, and copy their arguments. A call that has been
 * cancelled meanwhile is left alone. */
void stage_answer(stage *s, uint64_t id, const http_response *response, int64_t delay_ms);
void stage_fail(stage *s, uint64_t id, slice cause, int64_t delay_ms);

/* Leaves it to its timeout. */
void stage_ignore(stage *s, uint64_t id);
