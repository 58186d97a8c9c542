/* weir listen: a receiver that prints what it gets. An event is printed before it is answered, so a sender
 * that has its 2xx can count on the line being there. */
#include <stdlib.h>

#include "base/utf8.h"
#include "cli/command.h"
#include "cli/main_loop.h"
#include "cli/terminal.h"
#include "event/decode.h"
#include "event/encode.h"
#include "event/statuses.h"
#include "http/listener.h"
#include "http/server.h"

#define DEFAULT_ADDRESS "127.0.0.1:8081"

/* How long requests that have begun get to finish after a signal. */
enum { LAST_CALL_MS = 1000 };

typedef struct {
    main_loop main;
    logger *log;
    http_limits limits;
    http_listener *listener; /* NULL once it is stopping. */
    http_server *server;
    timer last_call;

    decode_options decoding;
    int64_t status, delay_ms;
    list delayed;
    cli_status result;
} receiver;

typedef struct {
    receiver *receiver;
    http_exchange *exchange;
    int status;
    buffer body; /* JSON, or empty. */
    timer delay;
    list_link link;
} answer;

static void answer_now(timer *delay) {
    answer *a = CONTAINER_OF(delay, answer, delay);
    timer_stop(a->receiver->main.loop, delay);
    list_remove(&a->receiver->delayed, &a->link);
    slice body = buffer_slice(&a->body);
    http_answer(a->exchange, a->status, body.len ? SLICE("content-type: " MEDIA_JSON "\r\n") : SLICE(""),
                &body, 1);
    buffer_free(&a->body);
    free(a);
}

static void on_drained(void *context) {
    main_loop_stop(&((receiver *)context)->main);
}

static void on_last_call(timer *t) {
    on_drained(CONTAINER_OF(t, receiver, last_call));
}

static void begin_stopping(main_loop *m) {
    receiver *r = CONTAINER_OF(m, receiver, main);
    if (!r->listener) return;
    http_listener_close(r->listener);
    r->listener = NULL;
    http_server_drain(r->server, on_drained);
    list_each (link, &r->delayed)
        answer_now(&CONTAINER_OF(link, answer, link)->delay);
    r->last_call.fire = on_last_call;
    timer_start(m->loop, &r->last_call, LAST_CALL_MS);
}

static bool print_events(const event_message *message) {
    buffer json = {0}, lines = {0};
    for (size_t i = 0; i < message->count; i++) {
        if (message->members[i].error) continue;
        buffer_clear(&json);
        event_encode_structured(&message->members[i].event, &json);
        lines.failed |= json.failed;
        if (!json.failed) terminal_add_json(&lines, buffer_slice(&json));
        buffer_add_char(&lines, '\n');
    }
    bool printed = terminal_print(stdout, &lines);
    buffer_free(&json);
    buffer_free(&lines);
    return printed;
}

/* A batch with invalid members gets a status for each. */
static bool word_answer(const receiver *r, const event_message *message, arena *memory, answer *a) {
    a->status = (int)r->status;
    event_status *statuses = arena_array(memory, message->count + 1, sizeof *statuses);
    if (!statuses) return false;
    size_t invalid = 0;
    for (size_t i = 0; i < message->count; i++) {
        const event_member *member = &message->members[i];
        statuses[i] = (event_status){member->event.id, member->event.source, member->error ? 400 : a->status,
                                     slice_of(member->error)};
        if (!member->error) continue;
        invalid++;
        log_limited(r->log, LOG_LEVEL_WARN, SLICE(""), "refused member %zu of a batch: %s", i, member->error);
    }
    if (!invalid) return true;
    if (invalid == message->count) a->status = 400;
    if (a->status < 300) a->status = 207;
    statuses_write(&a->body, statuses, message->count, SLICE(""));
    return !a->body.failed;
}

static void on_refusal(void *context, int status, const char *cause) {
    log_limited(((receiver *)context)->log, LOG_LEVEL_WARN, SLICE(""), "refused a request with %d: %s",
                status, cause);
}

static void refuse(receiver *r, http_exchange *exchange, int status, const char *cause) {
    on_refusal(r, status, cause);
    http_answer_error(exchange, status, status == 405 ? SLICE("allow: POST, PUT, PATCH\r\n") : SLICE(""),
                      cause);
}

static void accept_events(receiver *r, http_exchange *exchange, const event_message *message, arena *memory) {
    answer *a = calloc(1, sizeof *a);
    if (!a || !word_answer(r, message, memory, a) || !print_events(message)) {
        if (a) buffer_free(&a->body);
        free(a);
        http_answer_error(exchange, 503, SLICE(""), "the events could not be printed");
        r->result = CLI_FAILED;
        begin_stopping(&r->main);
        return;
    }
    a->receiver = r;
    a->exchange = exchange;
    a->delay.fire = answer_now;
    list_append(&r->delayed, &a->link);
    if (r->delay_ms && r->listener) {
        timer_start(r->main.loop, &a->delay, r->delay_ms);
    } else {
        answer_now(&a->delay);
    }
}

static int status_of_error(const error *err) {
    return err->kind == ERROR_TOO_LARGE     ? 413
           : err->kind == ERROR_UNSUPPORTED ? 415
           : err->kind == ERROR_INVALID     ? 400
                                            : 503;
}

/* Such as what a sink's `encode` made. */
static void show_other_request(const receiver *r, const http_exchange *exchange) {
    enum { LONGEST_SHOWN = 512 };
    slice body = utf8_cut(exchange->body, LONGEST_SHOWN);
    log_write(r->log, LOG_LEVEL_INFO, "%.*s %.*s with %zu bytes: %.*s%s", SLICE_ARG(exchange->method),
              SLICE_ARG(exchange->path), exchange->body.len, SLICE_ARG(body),
              body.len < exchange->body.len ? "..." : "");
}

static void on_request(void *context, http_exchange *exchange) {
    receiver *r = context;
    slice method = exchange->method, path = exchange->path;
    arena memory = {0};
    event_message message;
    error err;
    if (slice_is(method, "GET") && (slice_is(path, "/healthz") || slice_is(path, "/readyz"))) {
        http_answer(exchange, 200, SLICE(""), NULL, 0);
    } else if (!slice_is(method, "POST") && !slice_is(method, "PUT") && !slice_is(method, "PATCH")) {
        refuse(r, exchange, 405, "send events with POST");
    } else if (!event_decode_message(exchange->headers, exchange->body, &r->decoding, &memory, &message,
                                     &err)) {
        if (!event_message_claimed(exchange->headers)) show_other_request(r, exchange);
        refuse(r, exchange, status_of_error(&err), err.message);
    } else {
        accept_events(r, exchange, &message, &memory);
    }
    arena_free(&memory);
}

static void on_connection(void *context, int fd) {
    http_server_adopt(((receiver *)context)->server, fd);
}

static bool start(receiver *r, const char *address, error *err) {
    r->log = logger_create(&(log_options){.level = LOG_LEVEL_INFO}, err);
    if (!r->log || !main_loop_catch_signals(&r->main, begin_stopping, err)) return false;
    http_limits_init(&r->limits);
    http_server_options serving = {
        .limits = &r->limits, .on_request = on_request, .on_refusal = on_refusal, .context = r};
    r->server = http_server_create(r->main.loop, &serving, err);
    if (!r->server) return false;
    r->listener =
        http_listener_open(r->main.loop, &(http_listener_options){address, on_connection, r, r->log}, err);
    if (!r->listener) return false;
    log_write(r->log, LOG_LEVEL_INFO, "listening on http://%s", http_listener_address(r->listener));
    return true;
}

static cli_status run(const cli_args *args) {
    receiver r = {.status = 202, .decoding = {.max_batch = 1000000, .max_depth = EVENT_MAX_DEPTH}};
    size_t style = HEADER_VALUES_RAW;
    if (!cli_integer(args, "status", 200, 599, &r.status) || !cli_duration(args, "delay", &r.delay_ms) ||
        !cli_choice(args, "header-values", (const char *const[]){"raw", "percent", NULL}, &style))
        return CLI_WRONG_USAGE;
    r.decoding.header_values = (header_values)style;

    error err;
    if (!main_loop_open(&r.main, &err)) return cli_fail("%s", err.message);
    const char *address = cli_value(args, "listen");
    if (start(&r, address ? address : DEFAULT_ADDRESS, &err)) {
        main_loop_run(&r.main);
    } else {
        r.result = err.kind == ERROR_INVALID ? cli_wrong_usage(args, "--listen: %s", err.message)
                                             : cli_fail("%s", err.message);
    }
    timer_stop(r.main.loop, &r.last_call);
    http_server_close(r.server);
    main_loop_close(&r.main);
    logger_free(r.log);
    return r.result;
}

static const cli_flag flags[] = {
    {"listen", "HOST:PORT", "Where to listen; port 0 picks one (default " DEFAULT_ADDRESS ")"},
    {"status", "N", "Answer events with this status (default 202)"},
    {"delay", "DURATION", "Wait this long before each answer, such as 250ms"},
    {"header-values", "STYLE", "How to read ce- headers: raw (default) or percent"},
    {0},
};

const cli_command cli_listen = {
    .name = "listen",
    .summary = "Receive events and print them",
    .details = "Takes events in any mode, on any path, and prints each as one line of JSON.\n"
               "Ctrl-C stops it.",
    .example = "weir listen --listen 127.0.0.1:9000 --status 503 --delay 2s",
    .flags = flags,
    .run = run,
};
