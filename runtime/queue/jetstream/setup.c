/* Making sure of the streams, and of the servers' versions. */
#include "queue/jetstream/blocking.h"
#include "json/string.h"

enum { CLUSTER_REPLICAS = 3, QUIET_MS = 3000, SILENCE_MS = 15000, START_MS = 30000 };

#define OLDEST_SAFE_SERVER "2.10.27"

/* Members of a stream's configuration, as JSON, that must be just so. A server leaves out what is false. */
typedef struct {
    const char *name, *value;
} stream_rule;

enum { RULE_COUNT = 10 };

static void list_rules(stream_id stream, stream_rule rules[RULE_COUNT]) {
    bool latest_only = stream == STREAM_MARKS || stream == STREAM_STATE;
    const stream_rule all[RULE_COUNT] = {
        {"retention", stream == STREAM_LINE ? "\"workqueue\"" : "\"limits\""},
        {"storage", "\"file\""},
        {"discard", "\"new\""}, /* Else a full stream acknowledges, and drops its oldest message. */
        {"max_age", "0"},
        {"max_msg_size", "-1"},
        {"max_msgs_per_subject", latest_only ? "1" : "-1"},
        {"deny_delete", "false"},
        {"deny_purge", "false"},
        {"no_ack", "false"},
        {"sealed", "false"},
    };
    memcpy(rules, all, sizeof all);
}

static api_answer create(cluster *c, stream_id stream, unsigned replicas, arena *memory) {
    stream_rule rules[RULE_COUNT];
    list_rules(stream, rules);
    api_request body;
    buffer text = buffer_on(body.text, sizeof body.text);
    buffer_printf(&text, "{\"name\":\"%s\",\"subjects\":[\"%s>\"],\"num_replicas\":%u",
                  c->streams[stream].name, c->streams[stream].prefix, replicas);
    for (size_t i = 0; i < RULE_COUNT; i++)
        buffer_printf(&text, ",\"%s\":%s", rules[i].name, rules[i].value);
    buffer_printf(&text, "}");
    body.text[text.len] = '\0';
    return cluster_call(c, stream, "STREAM.CREATE", body, memory);
}

static bool check(cluster *c, stream_id stream, json_value config, unsigned replicas, arena *memory,
                  error *err) {
    stream_rule rules[RULE_COUNT];
    list_rules(stream, rules);
    for (size_t i = 0; i < RULE_COUNT; i++) {
        slice found = json_member(config, slice_of(rules[i].name)).text;
        if (!found.len) found = SLICE("false");
        if (!slice_is(found, rules[i].value))
            return error_set(err, ERROR_INVALID, "its %s is %.*s, not %s", rules[i].name, SLICE_ARG(found),
                             rules[i].value);
    }
    json_value subjects = json_member(config, SLICE("subjects")), first = json_element(subjects, 1);
    subject all = subject_in(&c->streams[stream], ">");
    if (json_count(subjects, 2) != 1 || json_type_of(first) != JSON_STRING ||
        !slice_is(json_string_value(first.text, memory), all.text))
        return error_set(err, ERROR_INVALID, "its subjects are not just %s", all.text);
    int64_t copies = api_number(config, "num_replicas");
    return !replicas || copies == replicas ||
           error_set(err, ERROR_INVALID, "its num_replicas is %lld, not %u", (long long)copies, replicas);
}

static api_answer find_or_create(cluster *c, stream_id stream, unsigned replicas, arena *memory) {
    api_answer answer = cluster_call(c, stream, "STREAM.INFO", (api_request){""}, memory);
    if (answer.code != JETSTREAM_NO_STREAM) return answer;
    answer = create(c, stream, replicas ? replicas : CLUSTER_REPLICAS, memory);
    return answer.code == JETSTREAM_NOT_CLUSTERED && !replicas ? create(c, stream, 1, memory) : answer;
}

/* A cluster that has just started, or another node that is making the same stream, needs a moment. */
static int64_t patience_ms(int64_t code) {
    if (code == JETSTREAM_SILENT) return SILENCE_MS;
    bool may_pass =
        code == JETSTREAM_NOT_READY || code == JETSTREAM_TOO_FEW_SERVERS || code == JETSTREAM_STREAM_EXISTS;
    return may_pass ? START_MS : 0;
}

static bool set_up(cluster *c, stream_id stream, unsigned replicas, arena *memory, error *err) {
    const char *name = c->streams[stream].name;
    int64_t began_ms = clock_coarse_ms();
    api_answer answer = find_or_create(c, stream, replicas, memory);
    for (int64_t told = 0; clock_coarse_ms() - began_ms < patience_ms(answer.code);) {
        if (clock_coarse_ms() - began_ms >= QUIET_MS && answer.code != told) {
            log_write(c->queue.log, LOG_LEVEL_INFO, "waiting for the stream %s: %.*s", name,
                      SLICE_ARG(answer.cause));
            told = answer.code;
        }
        cluster_pause_ms(AGAIN_MS);
        answer = find_or_create(c, stream, replicas, memory);
    }
    if (answer.code) {
        const char *hint = "";
        if (answer.code == JETSTREAM_SILENT)
            hint = "; is it enabled (nats-server -js), and open to this user?";
        if (answer.code == JETSTREAM_TOO_FEW_SERVERS || answer.code == JETSTREAM_NOT_CLUSTERED)
            hint = "; see queue-replicas";
        return error_set(err, ERROR_UNAVAILABLE, "cannot set up the stream %s at %s: %.*s%s", name,
                         nats_client_servers(c->courier.client), SLICE_ARG(answer.cause), hint);
    }
    return check(c, stream, json_member(answer.root, SLICE("config")), replicas, memory, err) ||
           error_wrap(
               err,
               "the stream %s does not fit, and was left as it is (change it, or choose another queue-name)",
               name);
}

/* A stream may be between leaders. */
static bool survey(cluster *c, error *err) {
    int64_t deadline_ms = clock_coarse_ms() + START_MS;
    while (!board_sync(c, (board_wish){0}, err) || !headcount_take(c, err)) {
        if (err->kind != ERROR_UNAVAILABLE || clock_coarse_ms() >= deadline_ms)
            return error_wrap(err, "cannot read the queue at %s", nats_client_servers(c->courier.client));
        cluster_pause_ms(AGAIN_MS);
    }
    return true;
}

bool cluster_set_up(cluster *c, unsigned replicas, error *err) {
    arena memory = {0};
    bool ok = true;
    for (stream_id stream = 0; ok && stream < STREAM_COUNT; stream++)
        ok = set_up(c, stream, replicas, &memory, err);
    arena_free(&memory);
    return ok && survey(c, err);
}

/* ---- Versions ---- */

static uint64_t version_number(slice text) {
    text = slice_cut(&text, '-');
    uint64_t number = 0;
    for (int i = 0; i < 3; i++) {
        uint64_t part = 0;
        slice_to_u64(slice_cut(&text, '.'), &part);
        number = number << 16 | (part & 0xffff);
    }
    return number;
}

static void on_version(courier_request *request, const nats_message *message) {
    cluster *c = CONTAINER_OF(request, cluster, version_request);
    json_value server = json_member(cluster_read(c, message).root, SLICE("server"));
    slice version = api_text(server, "ver");
    if (!version.len || version_number(version) >= version_number(SLICE(OLDEST_SAFE_SERVER))) return;
    log_write(c->queue.log, LOG_LEVEL_WARN,
              "the NATS server %.*s is version %.*s; before " OLDEST_SAFE_SERVER
              ", a cluster can lose acknowledged events when a leader rejoins",
              SLICE_ARG(api_text(server, "name")), SLICE_ARG(version));
}

/* nats.c does not tell a server's version. Any account may ask about its own connections, and each answers.
 */
void cluster_check_versions(cluster *c) {
    c->version_request = (courier_request){on_version, .many_answers = true};
    courier_send(&c->courier, &c->version_request,
                 (nats_outgoing){"$SYS.REQ.ACCOUNT.PING.CONNZ", SLICE("{\"limit\":1}")});
}
