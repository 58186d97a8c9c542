/* Reading, writing and deleting stored entries and letters for an operator. */
#include <inttypes.h>

#include "queue/jetstream/blocking.h"

static bool token_of(const queue_destination *destination, char token[LONGEST_TOKEN + 1], error *err) {
    return subject_token(destination->name.key, token) ||
           error_set(err, ERROR_INVALID, "the name \"%s\" is too long for JetStream",
                     destination->name.key.ptr);
}

/* ---- Reading ---- */

/* What is no entry, or cannot be read, is not there. */
static bool unpack(cluster *c, const stored_message *message, stock_item *item, error *err) {
    slice token;
    bool is_entry = message->sequence &&
                    subject_parse(&c->streams[item->stream], message->subject, &token) != NO_WEIGHT &&
                    parcel_decode(message->data, &item->parcel);
    item->sequence = is_entry ? message->sequence : 0;
    if (!is_entry) return true;
    buffer name = {0};
    subject_token_decode(token, &name);
    item->destination = name.failed ? NULL : queue_destination_named(&c->queue, buffer_slice(&name));
    buffer_free(&name);
    return item->destination || error_no_memory(err);
}

/* Each request is for the first match from one of a row of numbers on, so together they miss none. */
bool stock_read_page(cluster *c, stock_reader *reader, arena *memory, error *err) {
    char token[LONGEST_TOKEN + 1] = "*";
    if (reader->destination && !token_of(reader->destination, token, err)) return false;
    subject filter = subject_in(&c->streams[reader->stream], "%s.*", token);
    size_t width = MIN(2 * reader->count + 1, (size_t)STOCK_STEP);
    exchange *all = arena_array(memory, width, sizeof *all);
    api_request *bodies = arena_array(memory, width, sizeof *bodies);
    if (!all || !bodies) return error_no_memory(err);
    reader->count = 0;
    for (bool ended = false; !reader->count && !ended;) {
        for (size_t i = 0; i < width; i++) {
            bodies[i] = api_get_next(reader->after + 1 + i, filter.text);
            all[i] = (exchange){subject_of_api(&c->streams[reader->stream], "STREAM.MSG.GET"),
                                slice_of(bodies[i].text)};
        }
        cluster_exchange(c, all, width, memory);
        for (size_t i = 0; i < width && !ended; i++) {
            stored_message message;
            if (!cluster_take_message(&all[i].answer, memory, &message, err)) return false;
            ended = !message.sequence;
            if (message.sequence <= reader->after) continue;
            reader->after = message.sequence;
            stock_item *item = &reader->page[reader->count];
            *item = (stock_item){reader->stream};
            if (!unpack(c, &message, item, err)) return false;
            reader->count += item->sequence != 0;
        }
    }
    return true;
}

/* Makes the same call, with the body that `request` gives, for each item that is there. */
static exchange *call_for_each(cluster *c, const stock_item *items, size_t count, const char *call,
                               api_request (*request)(uint64_t), arena *memory) {
    exchange *all = arena_array(memory, count + 1, sizeof *all), *next = all;
    for (size_t i = 0; all && i < count; i++) {
        if (!items[i].sequence) continue;
        *next = (exchange){subject_of_api(&c->streams[items[i].stream], call),
                           arena_copy(memory, slice_of(request(items[i].sequence).text))};
        if (!next++->data.ptr) return NULL;
    }
    if (all) cluster_exchange(c, all, (size_t)(next - all), memory);
    return all;
}

bool stock_read(cluster *c, stock_item *items, size_t count, arena *memory, error *err) {
    const exchange *next = call_for_each(c, items, count, "STREAM.MSG.GET", api_get, memory);
    if (!next) return error_no_memory(err);
    for (size_t i = 0; i < count; i++) {
        stored_message message;
        if (items[i].sequence && !(cluster_take_message(&next++->answer, memory, &message, err) &&
                                   unpack(c, &message, &items[i], err)))
            return false;
    }
    return true;
}

/* ---- Writing ---- */

typedef struct {
    cluster *cluster;
    size_t count;
    exchange all[2 * STOCK_STEP];
    stock_item stored[2 * STOCK_STEP]; /* What each one stores. Without a destination, a blob's name. */
} consignment;

static consignment *consignment_create(cluster *c, arena *memory) {
    consignment *out = arena_alloc(memory, sizeof *out);
    if (out) out->cluster = c;
    if (out) out->count = 0;
    return out;
}

static void add_blob_name(consignment *out, const parcel *p, slice value) {
    if (!p->blob.len) return;
    out->stored[out->count] = (stock_item){STREAM_STATE};
    out->all[out->count++] =
        (exchange){cluster_blob_subject(out->cluster, parcel_blob_hash(p->blob), p->stamp), value};
}

static bool add_parcel(consignment *out, const stock_item *item, int64_t weight, arena *memory, error *err) {
    char token[LONGEST_TOKEN + 1];
    if (!token_of(item->destination, token, err)) return false;
    buffer bytes = arena_buffer(memory, parcel_size(&item->parcel));
    parcel_encode(&item->parcel, &bytes);
    out->stored[out->count] = *item;
    out->all[out->count] = (exchange){subject_of_entry(&out->cluster->streams[item->stream], token, weight),
                                      arena_keep(memory, &bytes)};
    return out->all[out->count++].data.ptr || error_no_memory(err);
}

static void note_stored(void *argument) {
    consignment *out = argument;
    for (size_t i = 0; i < out->count; i++) {
        if (!out->stored[i].destination || out->all[i].answer.code) continue;
        depot_stored(depot_of(out->cluster, out->stored[i].destination), out->stored[i].stream,
                     (uint64_t)api_number(out->all[i].answer.root, "seq"));
    }
}

static bool consign(consignment *out, arena *memory, error *err) {
    cluster_exchange(out->cluster, out->all, out->count, memory);
    loop_call(out->cluster->courier.loop, note_stored, out);
    for (size_t i = 0; i < out->count; i++) {
        if (out->all[i].answer.code) return api_fail(&out->all[i].answer, err);
    }
    return true;
}

bool stock_write(cluster *c, const stock_item *items, size_t count, arena *memory, error *err) {
    consignment *out = consignment_create(c, memory);
    if (!out) return error_no_memory(err);
    for (size_t i = 0; i < count; i++) {
        if (!items[i].sequence) continue;
        stock_item item = items[i];
        item.parcel.stamp = cluster_stamp(c);
        item.parcel.order = 0;
        add_blob_name(out, &item.parcel, (slice){0});
        if (!add_parcel(out, &item, parcel_weight(item.parcel.body.len), memory, err)) return false;
    }
    return consign(out, memory, err);
}

void stock_chain_parts(stock_item *items, size_t count) {
    for (size_t i = 0; i < count; i++) {
        parcel *p = &items[i].parcel;
        p->followed = p->kind == PARCEL_PART && i + 1 < count && slice_equal(p->key, items[i + 1].parcel.key);
    }
}

typedef struct {
    cluster *cluster;
    stock_item *item;
} refreshment;

static void refresh(void *argument) {
    const refreshment *r = argument;
    parcel *p = &r->item->parcel;
    p->committed_ms = p->due_ms = cluster_now_ms(r->cluster);
    p->since_ms = p->due_ms - notice_held_ms(&depot_of(r->cluster, r->item->destination)->notice, p->due_ms);
    p->followed = p->attempts = p->tries = p->outage = p->status = 0;
    p->notes = p->type = p->event_id = (slice){0};
    r->item->stream = parcel_stream(p);
}

void stock_refresh(cluster *c, stock_item *item) {
    if (item->sequence) loop_call(c->courier.loop, refresh, &(refreshment){c, item});
}

/* ---- Deleting ---- */

typedef struct {
    cluster *cluster;
    const stock_item *items;
    size_t count;
} deletion;

static void forget_spares(void *argument) {
    const deletion *gone = argument;
    for (const stock_item *item = gone->items; item < gone->items + gone->count; item++) {
        if (item->sequence && item->stream == STREAM_LINE)
            shared_line_forget(depot_of(gone->cluster, item->destination), item->sequence);
    }
}

/* Rows are of one destination. Whoever holds its lease learns of them from a note in the stream. */
bool stock_delete(cluster *c, const stock_item *items, size_t count, arena *memory, uint64_t *done,
                  error *err) {
    const exchange *next = call_for_each(c, items, count, "STREAM.MSG.DELETE", api_delete, memory);
    consignment *out = consignment_create(c, memory);
    if (!next || !out) return error_no_memory(err);
    api_request now = api_request_of("%" PRId64, cluster_now_ms(c));
    char storage[STOCK_STEP * 10 + 1];
    buffer orders = buffer_on(storage, sizeof storage);
    stock_item note = {STREAM_ROWS, .parcel.kind = PARCEL_GONE};
    const api_answer *failure = NULL;
    for (const stock_item *item = items; item < items + count; item++) {
        const api_answer *answer = item->sequence ? &next++->answer : NULL;
        if (answer && !api_is_deleted(answer)) failure = answer;
        if (!answer || answer->code) continue;
        ++*done;
        add_blob_name(out, &item->parcel, slice_of(now.text));
        if (item->stream != STREAM_ROWS) continue;
        note.destination = item->destination;
        field_add_number(&orders, item->parcel.order ? item->parcel.order : (int64_t)item->sequence);
    }
    if (!failure) loop_call(c->courier.loop, forget_spares, &(deletion){c, items, count});
    note.parcel.body = buffer_slice(&orders);
    return (!orders.len || add_parcel(out, &note, NO_WEIGHT, memory, err)) && consign(out, memory, err) &&
           (!failure || api_fail(failure, err));
}

bool stock_conclude(cluster *c, bool ok) {
    error ignored;
    cluster_catch_up(c);
    if (ok) headcount_take(c, &ignored);
    return ok;
}
