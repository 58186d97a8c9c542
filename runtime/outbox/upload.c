/* A sink's claim check. The reference is made when the event is staged, but the data is stored only
 * once the script has succeeded, so a transaction that fails leaves no blob behind. */
#include "blob/claim.h"
#include "event/data.h"
#include "outbox/staging.h"

enum { MOST_AT_ONCE = 16 };

static void on_stored(blob_transfer *transfer, const error *err);

static bool describe_transfer(outbox *box, event *ev, blob_transfer *transfer, error *err) {
    slice data;
    if (!event_data(ev, &data, err)) return false;
    transfer->bytes = arena_copy(&box->own, data);
    transfer->content_type = arena_copy(&box->own, ev->content_type);
    box->bytes += data.len;
    if (!transfer->bytes.ptr || !transfer->content_type.ptr) return error_no_memory(err);
    int64_t now_ms = loop_wall_ms(box->context->blobs->loop);
    if (blob_new_reference(transfer->store, now_ms, &box->context->text, err))
        return staging_keep_text(box, &transfer->reference, err);
    buffer_clear(&box->context->text);
    return false;
}

staged_upload *staging_offload(outbox *box, const plan_sink *sink, event *ev, error *err) {
    staged_upload *upload = arena_alloc(&box->own, sizeof *upload);
    if (!upload) {
        error_no_memory(err);
        return NULL;
    }
    *upload = (staged_upload){.box = box, .transfer = {.store = sink->claim_check.store, .done = on_stored}};
    bool ok = describe_transfer(box, ev, &upload->transfer, err) &&
              claim_offloaded(ev, upload->transfer.reference, sink->claim_check.keep_data, err);
    return ok ? upload : NULL;
}

void staging_stop_uploads(outbox *box) {
    for (staged_upload *upload = box->uploads; upload; upload = upload->next) {
        if (upload->running) blob_cancel(&upload->transfer);
        upload->running = false;
    }
    loop_cancel(&box->upload_next);
    box->uploaded = NULL;
}

static void finish(outbox *box, const error *err) {
    void (*done)(outbox *, const error *) = box->uploaded;
    staging_stop_uploads(box);
    done(box, err);
}

static void start_uploads(task *t) {
    outbox *box = CONTAINER_OF(t, outbox, upload_next);
    if (!box->uploads) {
        finish(box, NULL);
        return;
    }
    staged_upload *upload = box->uploads;
    for (int i = 0; upload && i < MOST_AT_ONCE; i++, upload = upload->next) {
        error err;
        upload->running = upload->running || blob_put(box->context->blobs, &upload->transfer, &err);
        if (upload->running) continue;
        finish(box, &err);
        return;
    }
}

static void on_stored(blob_transfer *transfer, const error *err) {
    staged_upload *upload = CONTAINER_OF(transfer, staged_upload, transfer);
    outbox *box = upload->box;
    upload->running = false;
    if (err) {
        finish(box, err);
        return;
    }
    staged_upload **place = &box->uploads;
    while (*place != upload)
        place = &(*place)->next;
    *place = upload->next;
    loop_defer(box->context->blobs->loop, &box->upload_next);
}

void outbox_upload(outbox *box, void (*done)(outbox *, const error *err)) {
    box->uploaded = done;
    box->upload_next.run = start_uploads;
    loop_defer(box->context->blobs->loop, &box->upload_next);
}
