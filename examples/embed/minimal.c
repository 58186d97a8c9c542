#include <stdio.h>
#include <string.h>
#include <weir.h>

static void print(void *stream, weir_delivery *delivery, const char *json, size_t length) {
    weir_settle(delivery, fprintf(stream, "%.*s\n", (int)length, json) > 0 ? 200 : 503, NULL);
}

int main(void) {
    const char *lua = "local weir = require 'weir'; weir.on('*', weir.sink('print', { host = true }))";
    const char *event = "{\"specversion\":\"1.0\",\"id\":\"1\",\"source\":\"/me\",\"type\":\"hello\"}";
    weir_error e = {"out of memory"};
    weir *w = weir_create();
    bool ok = w && weir_set(w, "queue", "memory", &e) && weir_add_sink(w, "print", print, stdout, &e) &&
              weir_load_string(w, "hello.lua", lua, &e) && weir_start(w, &e) &&
              weir_submit(w, NULL, event, strlen(event), NULL, NULL, &e) && weir_stop(w, 5000, NULL, &e);
    if (!ok) fprintf(stderr, "%s\n", e.message);
    weir_free(w);
    return !ok;
}
