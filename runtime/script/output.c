#include "script/output.h"

#include "script/arguments.h"
#include "script/event_object.h"
#include "script/modules.h"

void output_check(lua_State *L, run *r, const char *what, const error *err) {
    if (UNLIKELY(err)) {
        if (err->kind == ERROR_NO_MEMORY) vm_raise_no_memory(L);
        if (err->kind == ERROR_TOO_LARGE) run_blame_sender(L, r, 413, err->message);
        vm_raise(L, "%s: %s", what, err->message);
    }
    /* The flag outlasts a pcall. */
    if (UNLIKELY(r->job->outbox->count > r->script->plan.limits.outputs)) r->too_many_outputs = true;
    run_charge(L, r);
    if (UNLIKELY(r->too_many_outputs)) vm_raise(L, "too many outputs");
}

/* The `path` and `query` of the options at `index`, which are good until Lua next runs. They are stored with
 * the event, so they take no secrets. */
static slice check_address(lua_State *L, const plan_sink *sink, int index) {
    int path = arguments_option(L, index, "path");
    int query = arguments_option(L, index, "query");
    if (!path && !query) return (slice){0};
    if (sink->host) vm_raise(L, "sink:send: a host sink has no URL, so it takes no path or query");
    buffer *address = vm_scratch(L);
    arguments_add_address(L, path, query, "sink:send", false, address);
    error err;
    buffer *target = &script_of(L)->text;
    buffer_clear(target);
    if (!url_join(&sink->urls[0], buffer_slice(address), (slice){0}, target, &err)) {
        vm_raise(L, "sink:send: %s", err.message);
    }
    return buffer_slice(address);
}

static int64_t check_delay(lua_State *L, int index, const char *what) {
    int after = arguments_option(L, index, "after");
    return after ? arguments_duration(L, after, what) : 0;
}

/* The outbox of a webhook's function is never committed: it only carries the events that it returns. */
static run *run_of_output(lua_State *L, const char *what) {
    run *r = run_of_job(L, what);
    if (UNLIKELY(r->job->kind == SCRIPT_WEBHOOK)) {
        vm_raise(L,
                 "%s cannot be used in a webhook's function; return the events, and route them with weir.on",
                 what);
    }
    return r;
}

static int send_event(lua_State *L) {
    static const char *const options[] = {"after", "path", "query", NULL};
    run *r = run_of_output(L, "sink:send");
    size_t position = object_check_self(L, r->script, OBJECT_SINK, "sink:send(ev)");
    const plan_sink *sink = &r->script->plan.sinks[position];
    event *ev = event_object_for_output(L, r, 2, "sink:send");
    int64_t delay_ms = 0;
    slice address = {0};
    if (arguments_check_options(L, 3, "sink:send", options)) {
        delay_ms = check_delay(L, 3, "sink:send: after");
        address = check_address(L, sink, 3);
    }
    error err;
    bool staged = outbox_send(r->job->outbox, sink, ev, delay_ms, address, &err);
    output_check(L, r, "sink:send", staged ? NULL : &err);
    return 0;
}

static int emit_event(lua_State *L) {
    static const char *const options[] = {"after", "path", NULL};
    run *r = run_of_output(L, "weir.emit");
    event *ev = event_object_for_output(L, r, 1, "weir.emit");
    int64_t delay_ms = 0;
    slice path = {0};
    if (arguments_check_options(L, 2, "weir.emit", options)) {
        delay_ms = check_delay(L, 2, "weir.emit: after");
        int given = arguments_option(L, 2, "path");
        if (given) path = arguments_request_path(L, given, "weir.emit: path");
    }
    error err;
    bool staged = outbox_emit(r->job->outbox, ev, delay_ms, path, &err);
    output_check(L, r, "weir.emit", staged ? NULL : &err);
    return 0;
}

static int reply_event(lua_State *L) {
    run *r = run_of_output(L, "weir.reply");
    if (UNLIKELY(!lua_isnoneornil(L, 2))) vm_raise(L, "weir.reply takes one event; call it once for each");
    event *ev = event_object_for_output(L, r, 1, "weir.reply");
    error err;
    bool staged = outbox_answer(r->job->outbox, ev, &err);
    output_check(L, r, "weir.reply", staged ? NULL : &err);
    return 0;
}

void output_open(lua_State *L) {
    static const luaL_Reg functions[] = {{"emit", emit_event}, {"reply", reply_event}, {0}};
    luaL_setfuncs(L, functions, 0);
}

void output_open_native(lua_State *L) {
    lua_pushcfunction(L, send_event);
    lua_setfield(L, -2, "send");
}
