/* weir on the host's own libuv loop, so no callback needs a lock. A timer submits an event every second,
 * beside those that come over HTTP. SIGHUP reloads, and SIGINT or SIGTERM ends it.
 *
 *   ticker PIPELINE HOST:PORT */
#include <signal.h>
#include <stdio.h>
#include <uv.h>
#include <weir.h>

typedef struct {
    weir *runtime;
    uv_timer_t timer;
    uv_signal_t signals[3];
    unsigned ticks, accepted;
} ticker;

static void on_result(void *context, int status, const char *json, size_t length) {
    ticker *t = context;
    if (status == 200 || status == 202)
        t->accepted++;
    else
        fprintf(stderr, "ticker: %.*s\n", (int)length, json);
}

static void on_tick(uv_timer_t *timer) {
    ticker *t = timer->data;
    char json[128];
    int length = snprintf(
        json, sizeof json,
        "{\"specversion\":\"1.0\",\"id\":\"tick-%u\",\"source\":\"/ticker\",\"type\":\"tick\"}", ++t->ticks);
    weir_error error;
    if (!weir_submit(t->runtime, NULL, json, (size_t)length, on_result, t, &error))
        fprintf(stderr, "ticker: %s\n", error.message);
}

static void on_signal(uv_signal_t *handle, int number) {
    ticker *t = handle->data;
    if (number == SIGHUP)
        weir_reload(t->runtime, NULL); /* It logs how that went. */
    else
        uv_stop(handle->loop); /* weir_stop turns the loop, so it must wait until uv_run has returned. */
}

static void run(ticker *t, uv_loop_t *loop) {
    const int numbers[] = {SIGHUP, SIGINT, SIGTERM};
    for (int i = 0; i < 3; i++) {
        uv_signal_init(loop, &t->signals[i]);
        t->signals[i].data = t;
        uv_signal_start(&t->signals[i], on_signal, numbers[i]);
    }
    uv_timer_init(loop, &t->timer);
    t->timer.data = t;
    uv_timer_start(&t->timer, on_tick, 0, 1000);

    uv_run(loop, UV_RUN_DEFAULT);

    uv_close((uv_handle_t *)&t->timer, NULL);
    for (int i = 0; i < 3; i++)
        uv_close((uv_handle_t *)&t->signals[i], NULL);
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fputs("usage: ticker PIPELINE HOST:PORT\n", stderr);
        return 2;
    }
    uv_loop_t *loop = uv_default_loop();
    ticker t = {.runtime = weir_create()};
    weir_error error = {"out of memory"};
    bool ok = t.runtime && weir_use_loop(t.runtime, loop, &error) &&
              weir_set(t.runtime, "queue", "memory", &error) &&
              weir_set(t.runtime, "listen", argv[2], &error) && weir_load_file(t.runtime, argv[1], &error) &&
              weir_start(t.runtime, &error);
    if (ok) run(&t, loop);
    ok = ok && weir_stop(t.runtime, 5000, NULL, &error);
    if (ok)
        printf("%u of %u ticks accepted\n", t.accepted, t.ticks);
    else
        fprintf(stderr, "ticker: %s\n", error.message);

    weir_free(t.runtime);
    uv_run(loop, UV_RUN_DEFAULT);
    return uv_loop_close(loop) != 0 || !ok;
}
