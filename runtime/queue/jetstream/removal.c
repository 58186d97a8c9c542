/* Deleting rows and releasing blobs' names. Neither can be refused, so each is repeated until it is done. */
#include <inttypes.h>
#include <stdlib.h>

#include "queue/jetstream/cluster.h"

typedef struct {
    courier_request request;
    list_link link;
    depot *depot;
    uint64_t sequence, order;
    uint64_t blob; /* Unless 0, it is a name that goes. */
    int64_t stamp;
} removal;

subject cluster_blob_subject(const cluster *c, uint64_t hash, int64_t stamp) {
    return subject_in(&c->streams[STREAM_STATE], "blob.%016" PRIx64 ".%" PRId64, hash, stamp);
}

static void send_removal(removal *r) {
    cluster *c = r->depot->cluster;
    if (r->blob)
        cluster_ask(c, &r->request, cluster_blob_subject(c, r->blob, r->stamp),
                    api_request_of("%" PRId64, cluster_now_ms(c)));
    else
        cluster_ask(c, &r->request, subject_of_api(&c->streams[STREAM_ROWS], "STREAM.MSG.DELETE"),
                    api_delete(r->sequence));
}

static void on_answer(courier_request *request, const nats_message *message) {
    removal *r = CONTAINER_OF(request, removal, request);
    depot *d = r->depot;
    api_answer answer = cluster_read(d->cluster, message);
    if (!api_is_deleted(&answer)) {
        list_append(&d->cluster->failed_removals, &r->link);
        return;
    }
    /* A roster that was loaded meanwhile has its own copy of the row, which is gone just the same. */
    if (r->order) roster_forget(&d->roster, r->order);
    d->removals_ended++;
    depot_wake(d);
    free(r);
}

static void begin(removal model) {
    removal *r = malloc(sizeof *r);
    if (!r) {
        /* The next roster finds the row again. */
        model.depot->lease.until_ms = 0;
        return;
    }
    *r = model;
    r->request = (courier_request){.done = on_answer, .bulk = true};
    r->depot->removals_begun++;
    send_removal(r);
}

void removal_of_row(depot *d, uint64_t sequence, int64_t weight, uint64_t order) {
    depot_count(d, STREAM_ROWS, weight, -1);
    begin((removal){.depot = d, .sequence = sequence, .order = order});
}

void removal_of_blob_name(depot *d, uint64_t hash, int64_t stamp) {
    begin((removal){.depot = d, .blob = hash, .stamp = stamp});
}

void removals_tick(cluster *c) {
    while (c->failed_removals.first && (c->closing || c->queue.healthy)) {
        removal *r = CONTAINER_OF(list_shift(&c->failed_removals), removal, link);
        if (c->closing)
            free(r);
        else
            send_removal(r);
    }
}
