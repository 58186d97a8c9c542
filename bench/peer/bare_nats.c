/* The least that a client can do to pass events through a JetStream work queue: one thread publishes them,
 * and another fetches and acknowledges them. It prints how many went through, and in how many seconds.
 *
 *   bare_nats URL SECONDS FILE
 *
 * FILE has an event on each line. They are published over and over for that long. */
#include <nats/nats.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* As many events are unanswered as when 16 connections send batches of 100. */
enum { MOST_UNANSWERED = 1600, MOST_PER_FETCH = 4096, PATIENCE_MS = 30000, MOST_EVENTS = 1000 };

#define SUBJECT "bare.events"

typedef struct {
    natsSubscription *subscription;
    atomic_long published; /* Set just before the last one is. */
    long consumed;
} traffic;

static void check(natsStatus status) {
    if (status == NATS_OK) return;
    fprintf(stderr, "bare_nats: %s\n", natsStatus_GetText(status));
    exit(1);
}

static void on_refused(jsCtx *js, jsPubAckErr *refusal, void *context) {
    (void)js;
    (void)context;
    check(refusal->Err ? refusal->Err : NATS_ERR);
}

static void *consume(void *argument) {
    traffic *t = argument;
    while (!t->published || t->consumed < t->published) {
        natsMsgList list = {0};
        natsStatus status = natsSubscription_Fetch(&list, t->subscription, MOST_PER_FETCH, PATIENCE_MS, NULL);
        if (status != NATS_TIMEOUT) check(status);
        for (int i = 0; i < list.Count; i++)
            check(natsMsg_Ack(list.Msgs[i], NULL));
        t->consumed += list.Count;
        natsMsgList_Destroy(&list);
    }
    return NULL;
}

static jsCtx *open_stream(natsConnection *connection, traffic *t) {
    jsOptions options = {
        .PublishAsync = {.MaxPending = MOST_UNANSWERED, .StallWait = PATIENCE_MS, .ErrHandler = on_refused}};
    jsCtx *js;
    check(natsConnection_JetStream(&js, connection, &options));
    jsStreamConfig stream;
    jsStreamConfig_Init(&stream);
    stream.Name = "bare";
    stream.Subjects = (const char *[]){SUBJECT};
    stream.SubjectsLen = 1;
    stream.Retention = js_WorkQueuePolicy;
    stream.Discard = js_DiscardNew;
    check(js_AddStream(NULL, js, &stream, NULL, NULL));
    jsSubOptions reading;
    jsSubOptions_Init(&reading);
    reading.Config.MaxAckPending = 1000000;
    check(js_PullSubscribe(&t->subscription, js, SUBJECT, "bare", NULL, &reading, NULL));
    return js;
}

static size_t read_lines(const char *path, char *lines[MOST_EVENTS]) {
    FILE *file = fopen(path, "r");
    size_t count = 0;
    for (size_t room = 0; file && count < MOST_EVENTS && getline(&lines[count], &room, file) > 0; room = 0)
        count++;
    if (file) fclose(file);
    return count;
}

int main(int argc, char **argv) {
    static char *events[MOST_EVENTS];
    size_t count = argc == 4 ? read_lines(argv[3], events) : 0;
    if (!count) {
        fputs("usage: bare_nats URL SECONDS FILE\n", stderr);
        return 2;
    }
    natsConnection *connection;
    check(natsConnection_ConnectTo(&connection, argv[1]));
    traffic t = {0};
    jsCtx *js = open_stream(connection, &t);

    int64_t began_ms = nats_Now(), end_ms = began_ms + 1000 * strtol(argv[2], NULL, 10);
    pthread_t consumer;
    if (pthread_create(&consumer, NULL, consume, &t) != 0) check(NATS_SYS_ERROR);
    for (long sent = 0; !t.published; sent++) {
        const char *event = events[(size_t)sent % count];
        if (nats_Now() >= end_ms) t.published = sent + 1;
        check(js_PublishAsync(js, SUBJECT, event, (int)strlen(event) - 1, NULL));
    }
    check(js_PublishAsyncComplete(js, NULL));
    pthread_join(consumer, NULL);
    printf("%ld %.3f\n", t.consumed, (double)(nats_Now() - began_ms) / 1000);
    check(natsConnection_Flush(connection));
    return 0;
}
