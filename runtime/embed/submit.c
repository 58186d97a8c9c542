/* Events from the host. */
#include <stdlib.h>

#include "embed/runtime.h"

typedef struct {
    weir *runtime;
    weir_result_callback *callback;
    void *context;
} receipt;

static void on_answer(void *context, int status, slice header_lines, slice body) {
    (void)header_lines;
    receipt *r = context;
    char *json = r->callback ? slice_dup(body) : NULL;
    runtime_mark_callback(r->runtime, true);
    if (r->callback) r->callback(r->context, status, json ? json : "{}", json ? body.len : 2);
    runtime_mark_callback(r->runtime, false);
    free(json);
    free(r);
}

static bool submit(weir *w, slice path, slice json, receipt wanted, error *err) {
    if (!w->started) return error_set(err, ERROR_INVALID, "the runtime has not been started");
    receipt *r = malloc(sizeof *r);
    if (!r) return error_no_memory(err);
    *r = wanted;
    if (engine_submit(w->engine, path, json, (responder){on_answer, r}, err)) return true;
    free(r);
    return false;
}

bool weir_submit(weir *runtime, const char *path, const char *json, size_t length,
                 weir_result_callback *callback, void *context, weir_error *out) {
    error err;
    bool ok = submit(runtime, slice_of(path ? path : "/"), (slice){json, length},
                     (receipt){runtime, callback, context}, &err);
    return runtime_result(ok, &err, out);
}
