#include "queue/jetstream/parcel.h"

#include "base/hash.h"

#define NUMBERS(p)                                                                                  \
    {                                                                                               \
        &(p)->stamp, &(p)->order, &(p)->committed_ms, &(p)->due_ms, &(p)->since_ms, &(p)->attempts, \
            &(p)->tries, &(p)->outage, &(p)->needed, &(p)->within_ms, &(p)->followed, &(p)->status  \
    }
#define TEXTS(p) \
    { &(p)->key, &(p)->blob, &(p)->slot, &(p)->identity, &(p)->notes, &(p)->type, &(p)->event_id, &(p)->body }

/* Sums and differences of a few times within this bound cannot overflow. */
#define LARGEST_TIME (INT64_MAX / 16)

void field_add_number(buffer *out, int64_t number) {
    uint64_t rest = number < 0 ? ~((uint64_t)number << 1) : (uint64_t)number << 1;
    char bytes[10];
    size_t len = 0;
    for (; rest >= 0x80; rest >>= 7)
        bytes[len++] = (char)(rest | 0x80);
    bytes[len++] = (char)rest;
    buffer_add(out, (slice){bytes, len});
}

void field_add_text(buffer *out, slice text) {
    field_add_number(out, (int64_t)text.len);
    buffer_add(out, text);
}

static void stop_reading(field_reader *in) {
    *in = (field_reader){.failed = true};
}

int64_t field_number(field_reader *in) {
    uint64_t bits = 0;
    for (size_t i = 0; i < in->rest.len && i < 10; i++) {
        unsigned char byte = (unsigned char)in->rest.ptr[i];
        bits |= (uint64_t)(byte & 0x7f) << (7 * i);
        if (byte & 0x80) continue;
        in->rest = slice_skip(in->rest, i + 1);
        return (int64_t)(bits & 1 ? ~(bits >> 1) : bits >> 1);
    }
    stop_reading(in);
    return 0;
}

slice field_text(field_reader *in) {
    uint64_t len = (uint64_t)field_number(in);
    if (len > in->rest.len) stop_reading(in);
    slice text = slice_take(in->rest, len);
    in->rest = slice_skip(in->rest, len);
    return text;
}

size_t parcel_size(const parcel *p) {
    const slice *texts[] = TEXTS(p);
    size_t size = PARCEL_OVERHEAD;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        size += texts[i]->len;
    return size;
}

void parcel_encode(const parcel *p, buffer *out) {
    const int64_t *numbers[] = NUMBERS(p);
    const slice *texts[] = TEXTS(p);
    field_add_number(out, p->kind);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        field_add_number(out, *numbers[i]);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        field_add_text(out, *texts[i]);
}

bool parcel_decode(slice bytes, parcel *p) {
    field_reader in = {bytes};
    int64_t kind = field_number(&in);
    if (kind < PARCEL_ENTRY || kind > PARCEL_GONE) return false;
    p->kind = (parcel_kind)kind;
    int64_t *numbers[] = NUMBERS(p);
    slice *texts[] = TEXTS(p);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        *numbers[i] = field_number(&in);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        *texts[i] = field_text(&in);
    int64_t *times[] = {&p->committed_ms, &p->due_ms, &p->since_ms, &p->within_ms};
    for (size_t i = 0; i < COUNT_OF(times); i++)
        *times[i] = MIN(MAX(*times[i], -LARGEST_TIME), LARGEST_TIME);
    return !in.failed && !in.rest.len;
}

parcel parcel_of_entry(const queue_entry *entry) {
    parcel p = {.kind = PARCEL_ENTRY, .key = entry->key, .blob = entry->blob, .body = entry->body};
    if (!entry->part) return p;
    p.kind = PARCEL_PART;
    p.slot = entry->part->slot;
    p.identity = entry->part->identity;
    p.needed = entry->part->needed;
    p.within_ms = entry->part->within_ms;
    return p;
}

parcel parcel_of_letter(const queue_letter *letter) {
    parcel p = parcel_of_entry(&letter->entry);
    p.notes = letter->notes;
    p.type = slice_take(letter->type, LONGEST_LABEL);
    p.event_id = slice_take(letter->event_id, LONGEST_LABEL);
    p.status = letter->status;
    p.attempts = letter->attempts;
    return p;
}

queue_entry parcel_entry(const parcel *p, queue_destination *destination, queue_part *part) {
    *part = (queue_part){p->slot, p->identity, (uint32_t)p->needed, p->within_ms};
    return (queue_entry){.destination = destination,
                         .body = p->body,
                         .key = p->key,
                         .blob = p->blob,
                         .part = p->kind == PARCEL_PART ? part : NULL};
}

uint64_t parcel_blob_hash(slice blob) {
    return blob.len ? hash_bytes(0, blob) | 1 : 0;
}

int64_t parcel_weight(size_t body_len) {
    size_t step = 1;
    while (body_len / step >= 32)
        step *= 2;
    return (int64_t)((body_len + step / 2) / step * step);
}
