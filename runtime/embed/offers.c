/* The host's functions and sinks. The list is fixed from the first load on, so workers read it freely. */
#include <stdlib.h>

#include "embed/runtime.h"

struct weir_call {
    buffer *result;
    error *err;
    bool failed;
};

static const offer *find(const weir *w, slice name, bool is_sink) {
    const offer *o = w->offers;
    while (o && !((o->sink != NULL) == is_sink && slice_is(name, o->name)))
        o = o->next;
    return o;
}

static bool add(weir *w, const char *name, const offer *proposed, error *err) {
    if (!runtime_in_setup(w, err)) return false;
    if (!name || !*name || (!proposed->sink && !proposed->function))
        return error_set(err, ERROR_INVALID, "a name and a callback are needed");
    if (find(w, slice_of(name), proposed->sink != NULL))
        return error_set(err, ERROR_INVALID, "\"%s\" was added already", name);
    size_t size = strlen(name) + 1;
    offer *o = malloc(sizeof *o + size);
    if (!o) return error_no_memory(err);
    *o = *proposed;
    memcpy(o->name, name, size);
    o->next = w->offers;
    w->offers = o;
    return true;
}

bool weir_add_function(weir *runtime, const char *name, weir_function *function, void *context,
                       weir_error *out) {
    error err;
    return runtime_result(add(runtime, name, &(offer){.function = function, .context = context}, &err), &err,
                          out);
}

bool weir_add_sink(weir *runtime, const char *name, weir_sink *callback, void *context, weir_error *out) {
    error err;
    return runtime_result(add(runtime, name, &(offer){.sink = callback, .context = context}, &err), &err,
                          out);
}

void offers_free(weir *w) {
    for (offer *o = w->offers, *next; o; o = next) {
        next = o->next;
        free(o);
    }
}

void weir_call_return(weir_call *call, const char *json, size_t length) {
    buffer_clear(call->result);
    buffer_add(call->result, (slice){json, length});
}

void weir_call_fail(weir_call *call, const char *message) {
    call->failed = true;
    error_set(call->err, ERROR_INVALID, "%s", message ? message : "it failed");
}

void weir_settle(weir_delivery *delivery, int status, const char *reason) {
    /* An errno or a boolean in its place must neither lose the event nor give up on it. */
    host_delivery_settle(delivery, status >= 200 && status <= 599 ? status : 500, slice_of(reason));
}

static bool has_function(void *context, slice name) {
    return find(context, name, false) != NULL;
}

static bool has_sink(void *context, slice name) {
    return find(context, name, true) != NULL;
}

static bool call_function(void *context, slice name, slice json, buffer *result, error *err) {
    const offer *o = find(context, name, false);
    if (!o) return error_set(err, ERROR_NOT_FOUND, "the host has no such function");
    char *argument = slice_dup(json);
    if (!argument) return error_no_memory(err);
    weir_call call = {.result = result, .err = err};
    buffer_add_text(result, "null");
    runtime_mark_callback(context, true);
    o->function(o->context, &call, argument, json.len);
    runtime_mark_callback(context, false);
    free(argument);
    return !call.failed && (!result->failed || error_no_memory(err));
}

static void deliver(void *context, slice name, host_delivery *delivery, slice json) {
    const offer *o = find(context, name, true);
    runtime_mark_callback(context, true);
    o->sink(o->context, delivery, json.ptr, json.len);
    runtime_mark_callback(context, false);
}

void offers_connect(weir *w, engine_options *options) {
    if (!w->offers) return;
    options->host = (script_host){has_function, call_function, has_sink, w};
    options->host_sinks = (host_sinks){deliver, w};
}
