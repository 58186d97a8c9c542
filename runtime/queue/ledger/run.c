#include "queue/ledger/run.h"

#include <endian.h>
#include <stdlib.h>

#include "queue/checksum.h"

typedef struct {
    uint32_t length, checksum;
} member_head;

/* Leaves the members and the data to be filled in. */
static run *allocate(queue_destination *destination, const stored_run *head, uint32_t count, size_t size) {
    run *r = malloc(sizeof *r + count * sizeof(ticket) + size);
    if (!r) return NULL;
    *r = (run){.references = 1,
               .destination = destination,
               .id = head->id,
               .committed_ms = head->committed_ms,
               .since_ms = head->since_ms,
               .count = count,
               .data = {(char *)(r->members + count), size}};
    return r;
}

static ticket *place_member(run *r, uint32_t index, slice body) {
    ticket *member = &r->members[index];
    /* Copying a constant is quicker than the string instruction that compilers zero this much with. */
    static const ticket blank = {.waiting = true};
    *member = blank;
    member->item.entry.destination = r->destination;
    member->item.entry.body = body;
    member->run = r;
    member->id = r->id + index;
    member->bytes = body.len;
    return member;
}

run *run_create(queue_destination *destination, const stored_run *head, const slice *bodies, bool checksums) {
    size_t heads_size = head->count * sizeof(member_head);
    run *r = allocate(destination, head, head->count, heads_size + head->bytes);
    if (!r) return NULL;
    char *heads = (char *)(r->members + r->count);
    char *next = heads + heads_size;
    for (uint32_t i = 0; i < r->count; i++) {
        slice body = {next, bodies[i].len};
        if (body.len) memcpy(next, bodies[i].ptr, body.len);
        next += body.len;
        member_head written = {htole32((uint32_t)body.len), checksums ? htole32(checksum_of(body)) : 0};
        memcpy(heads + i * sizeof written, &written, sizeof written);
        place_member(r, i, body);
    }
    r->waiting = r->left = r->count;
    r->bytes_left = head->bytes;
    return r;
}

static member_head head_at(slice data, uint32_t index) {
    member_head head;
    memcpy(&head, data.ptr + index * sizeof head, sizeof head);
    return (member_head){le32toh(head.length), le32toh(head.checksum)};
}

static bool lengths_add_up(slice data, uint32_t count) {
    uint64_t total = count * sizeof(member_head);
    if (total > data.len) return false;
    for (uint32_t i = 0; i < count; i++)
        total += head_at(data, i).length;
    return total == data.len;
}

static bool has_bit(slice bits, uint32_t index) {
    return index / 8 < bits.len && ((unsigned char)bits.ptr[index / 8] >> index % 8 & 1);
}

run *run_decode(queue_destination *destination, const stored_run *stored) {
    uint32_t count = MIN(MAX(stored->count, 1), RUN_MOST_MEMBERS);
    run *r = allocate(destination, stored, count, stored->data.len);
    if (!r) return NULL;
    if (stored->data.len) memcpy(r->members + count, stored->data.ptr, stored->data.len);
    r->was_settled = stored->gone.len > 0;

    bool legible = lengths_add_up(r->data, count);
    slice rest = slice_skip(r->data, count * sizeof(member_head));
    for (uint32_t i = 0; i < count; i++) {
        member_head head = legible ? head_at(r->data, i) : (member_head){0};
        ticket *member = place_member(r, i, slice_take(rest, head.length));
        rest = slice_skip(rest, head.length);
        member->gone = has_bit(stored->gone, i);
        member->waiting = !member->gone && legible && checksum_of(member->item.entry.body) == head.checksum;
        if (member->gone) continue;
        if (!legible && !r->left) {
            member->item.entry.body = r->data;
            member->bytes = stored->bytes;
        }
        r->waiting += member->waiting;
        r->left++;
        r->bytes_left += member->bytes;
    }
    return r;
}

stored_run run_encode(const run *r, char gone[RUN_MOST_MEMBERS / 8]) {
    size_t size = r->left < r->count ? (r->count + 7) / 8 : 0;
    memset(gone, 0, size);
    for (uint32_t i = 0; size && i < r->count; i++)
        gone[i / 8] = (char)(gone[i / 8] | r->members[i].gone << i % 8);
    return (stored_run){.id = r->id,
                        .committed_ms = r->committed_ms,
                        .since_ms = r->since_ms,
                        .count = r->count,
                        .data = r->data,
                        .gone = {gone, size},
                        .bytes = r->bytes_left};
}

void run_release(run *r) {
    if (r && atomic_fetch_sub(&r->references, 1) == 1) free(r);
}
