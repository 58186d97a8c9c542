/* A webhook's function, and its `respond`. */
#include "script/arguments.h"
#include "script/event_object.h"
#include "script/job.h"
#include "script/message.h"
#include "script/output.h"
#include "script/verdict.h"

static void hand_over(lua_State *L, run *r, int index) {
    error err;
    event *ev = event_object_for_output(L, r, index, "the webhook's result");
    bool staged = outbox_hand_over(r->job->outbox, ev, &err);
    output_check(L, r, "the webhook's result", staged ? NULL : &err);
}

/* How many events the value lists, or -1 if it is no list. A hole is then found as a nil among them. */
static int list_length(lua_State *L, int index) {
    if (!lua_istable(L, index)) return -1;
    int length = 0;
    for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1), length++) {
        if (lua_type(L, -2) == LUA_TNUMBER) continue;
        lua_pop(L, 2);
        return -1;
    }
    return length;
}

int webhook_step(lua_State *L, void *context) {
    run *r = context;
    if (r->awaiting == AWAIT_NOTHING) {
        run_push_handler(L, r, r->handler);
        message_push_request(L, r->job->request);
        return 2;
    }
    if (lua_isnoneornil(L, 1) || verdict_to(L, r->script, 1) || r->too_many_outputs) {
        verdict_conclude(L, r, 1);
        return 0;
    }
    verdict_check_none_made(L, r);
    if (!lua_isnoneornil(L, 2)) vm_raise(L, "a webhook's function returns several events as one list");
    int length = list_length(L, 1);
    if (length < 0) hand_over(L, r, 1);
    for (int i = 1; i <= length; i++) {
        vm_check_budget(L);
        lua_settop(L, 1);
        lua_rawgeti(L, 1, i);
        hand_over(L, r, 2);
    }
    return 0;
}

/* ---- respond ---- */

typedef struct {
    const script_request *request;
    slice statuses;
    int status;
    buffer *body, *headers;
} respond_call;

static int respond_arguments(lua_State *L, run *r, void *context) {
    (void)r;
    const respond_call *call = context;
    value_push_json(L, call->statuses);
    message_push_request(L, call->request);
    return 2;
}

static void respond_results(lua_State *L, run *r, void *context) {
    (void)r;
    respond_call *call = context;
    lua_settop(L, 3);
    call->status = arguments_to_status(L, 1);
    if (call->status < 200) vm_raise(L, "respond must return a status from 200 to 599, a body and headers");
    message_read(L, 2, 3, call->body, call->headers);
}

bool script_respond(script *s, const plan_webhook *webhook, const script_request *request, slice statuses,
                    int *status, buffer *body, buffer *headers) {
    const run_hook hook = {&s->webhooks[webhook - s->plan.webhooks].respond, respond_arguments,
                           respond_results, "the events keep their outcomes"};
    respond_call call = {request, statuses, 0, body, headers};
    size_t body_length = body->len;
    size_t headers_length = headers->len;
    error err;
    if (run_call_hook(s, &hook, &call, &err)) {
        *status = call.status;
        return true;
    }
    body->len = body_length;
    headers->len = headers_length;
    return false;
}
