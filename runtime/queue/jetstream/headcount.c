/* The census: how many messages, and about how many bytes, each destination has in each stream. */
#include <stdlib.h>

#include "queue/jetstream/blocking.h"
#include "json/string.h"

typedef struct {
    cluster *cluster;
    stream_id stream;
    json_value subjects;
    size_t seen;
} census_page;

static void begin(void *argument) {
    depots_each(d, argument) {
        memcpy(d->census.before, d->holdings, sizeof d->holdings);
        memset(d->census.found, 0, sizeof d->census.found);
        d->census.changes = d->changes;
        d->census.busy = d->writes || d->removals_ended < d->removals_begun;
    }
}

static void add_page(void *argument) {
    census_page *page = argument;
    cluster *c = page->cluster;
    json_cursor cursor = json_enter(page->subjects);
    slice key, token;
    for (json_value value; json_next(&cursor, &key, &value); page->seen++) {
        int64_t weight = subject_parse(&c->streams[page->stream], json_string_inside(key), &token);
        uint64_t count;
        if (weight == NO_WEIGHT || !slice_to_u64(value.text, &count)) continue;
        buffer_clear(&c->encoded);
        subject_token_decode(token, &c->encoded);
        depot *d = c->encoded.failed ? NULL : depot_named(c, buffer_slice(&c->encoded));
        if (!d) continue;
        d->census.found[page->stream].count += (int64_t)count;
        d->census.found[page->stream].bytes += (int64_t)count * weight;
    }
}

/* What this node changed meanwhile may or may not have been counted. Its own sums are then better for once;
 * the next time, the error lasts only until the census after. */
static void end(void *argument) {
    depots_each(d, argument) {
        if (d->census.found[STREAM_ROWS].count) lease_seek(d);
        bool restless = d->census.busy || d->changes != d->census.changes;
        d->census.skipped = restless && !d->census.skipped;
        for (size_t i = 0; i < STREAMS_WITH_ENTRIES && !d->census.skipped; i++) {
            d->holdings[i].count += d->census.found[i].count - d->census.before[i].count;
            d->holdings[i].bytes += d->census.found[i].bytes - d->census.before[i].bytes;
        }
    }
}

static bool count_stream(cluster *c, stream_id stream, arena *memory, error *err) {
    const char *name = c->streams[stream].name;
    census_page page = {c, stream};
    for (bool more = true; more;) {
        api_request which = {""};
        if (stream != STREAM_MARKS)
            which = api_request_of("{\"subjects_filter\":\">\",\"offset\":%zu}", page.seen);
        api_answer answer = cluster_call(c, stream, "STREAM.INFO", which, memory);
        if (answer.code) return api_fail(&answer, err) || error_wrap(err, "%s", name);
        json_value replicas = json_member(answer.root, SLICE("cluster"));
        if (json_type_of(replicas) == JSON_OBJECT && !api_text(replicas, "leader").len)
            return error_set(err, ERROR_UNAVAILABLE, "the stream %s has no leader", name);
        size_t before = page.seen;
        page.subjects = json_member(json_member(answer.root, SLICE("state")), SLICE("subjects"));
        if (stream != STREAM_MARKS) loop_call(c->courier.loop, add_page, &page);
        more = page.seen > before && (int64_t)page.seen < api_number(answer.root, "total");
    }
    return true;
}

bool headcount_take(cluster *c, error *err) {
    arena memory = {0};
    pthread_mutex_lock(&c->survey_lock);
    loop_call(c->courier.loop, begin, c);
    bool ok = true;
    for (stream_id stream = 0; ok && stream <= STREAM_MARKS; stream++)
        ok = count_stream(c, stream, &memory, err);
    if (ok) loop_call(c->courier.loop, end, c);
    pthread_mutex_unlock(&c->survey_lock);
    arena_free(&memory);
    return ok;
}
