/* Dead letters. The event is stored as it was, and the reasons beside it as notes: a JSON object of the
 * extensions that it gains when it is shown or forwarded. */
#pragma once

#include "base/header.h"
#include "event/event.h"
#include "queue/queue.h"

typedef struct {
    slice url;    /* As it may be shown. Empty for the pipeline and joins. */
    int status;   /* 0 when there was no response. */
    slice detail; /* The response's body, or the error's text. */
    uint32_t attempts;
    /* Further extensions, which a receiver or a hook proposes. Reserved and invalid names, and ones that
     * the event has, are skipped; so is each after the 32nd. Values are cut to 1,024 bytes of valid text. */
    header_list extensions;
    size_t *skipped; /* Unless NULL, grows by how many were. */
} letter_cause;

static inline int letter_status(const letter_cause *cause) {
    return cause->status ? cause->status : 500;
}

/* Appends the notes on `ev`, which failed at the destination `name`. */
void letter_write_notes(buffer *out, const event *ev, slice name, const letter_cause *cause);

/* Adds the extensions of `notes` to the event. */
bool letter_annotate(event *ev, slice notes, error *err);

/* A letter that is forwarded to a sink carries itself along, in its record's `origin`, in case that sink
 * fails too. Unpacking borrows from `origin`. */
void letter_pack(buffer *out, const queue_letter *letter);
bool letter_unpack(slice origin, queue *q, queue_letter *letter);
