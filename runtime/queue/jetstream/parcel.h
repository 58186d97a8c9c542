/* What the queue stores in a message, and the fields that all its formats are made of. No I/O.
 *
 * A number is a zigzag varint. A text is its length as a number, then its bytes. */
#pragma once

#include "base/buffer.h"
#include "queue/queue.h"

void field_add_number(buffer *out, int64_t number);
void field_add_text(buffer *out, slice text);

/* Past the end, or at a malformed field, `failed` is set and the rest read as zero or empty. */
typedef struct {
    slice rest;
    bool failed;
} field_reader;

int64_t field_number(field_reader *in);
slice field_text(field_reader *in);

/* These numbers are part of the stored format. A new format takes new ones. */
typedef enum {
    PARCEL_ENTRY = 1,
    PARCEL_PART = 2,
    PARCEL_GROUP_RETRY = 3, /* The wait of a group, which `order` names. It has no body. */
    PARCEL_BARRIER = 4,     /* Whoever reads it has read all the rows before it. */
    PARCEL_GONE = 5,        /* Its body is the numbers, `order`, of rows that an operator has deleted. */
} parcel_kind;

typedef struct {
    parcel_kind kind;
    int64_t stamp; /* Orders the parcels of different streams. A retry keeps it. */
    int64_t order; /* Unless 0: it replaces the row that was first stored with this sequence number. */
    int64_t committed_ms, due_ms;
    int64_t since_ms; /* Less the time that its destination had been held by then. */
    int64_t attempts, tries;
    int64_t outage; /* Unless 0: a stamp, after which any hastening ends its wait. */
    int64_t needed, within_ms;
    int64_t followed; /* A part that is being moved here, with another of its key right behind it. */
    int64_t status;   /* Of a letter. */
    slice key, blob, slot, identity;
    slice notes; /* A letter's, or the reason for a retry. */
    slice type, event_id;
    slice body;
} parcel;

enum {
    PARCEL_OVERHEAD = 200, /* No more than this is added to its texts. */
    LONGEST_LABEL = 1024,  /* Of a retry's reason, and of the type and id that a letter is found by. */
};

/* At most what parcel_encode writes. */
size_t parcel_size(const parcel *p);

void parcel_encode(const parcel *p, buffer *out);

/* The parcel borrows `bytes`. */
bool parcel_decode(slice bytes, parcel *p);

parcel parcel_of_entry(const queue_entry *entry);
parcel parcel_of_letter(const queue_letter *letter);

/* It points to `part`. */
queue_entry parcel_entry(const parcel *p, queue_destination *destination, queue_part *part);

/* The same on every node. 0 for no blob. */
uint64_t parcel_blob_hash(slice blob);

/* A body's size to five significant bits. Subjects carry it, so that the server's count of messages by
 * subject gives each destination's bytes to within about 3%. */
int64_t parcel_weight(size_t body_len);
