#include "blob/claim.h"

#include "base/digest.h"
#include "base/encoding.h"
#include "event/data.h"
#include "event/media.h"

static bool write_sha256(slice bytes, buffer *hex, error *err) {
    digest hash;
    if (!digest_sha256(&bytes, 1, &hash)) return error_no_memory(err);
    hex_encode(hex, digest_slice(&hash));
    return !hex->failed || error_no_memory(err);
}

bool claim_offloaded(event *ev, slice reference, bool keep_data, error *err) {
    if (!event_has_data(ev)) return error_set(err, ERROR_INVALID, "the event has no data to offload");
    /* Data with no content type is JSON, but bytes that are loaded into such an event are not. */
    bool type_implied = !keep_data && !ev->content_type.len && event_data_is_json(ev);
    slice bytes;
    buffer hex = {0};
    bool ok = event_data(ev, &bytes, err) && write_sha256(bytes, &hex, err) &&
              event_set_string(ev, SLICE("dataref"), reference, err) &&
              event_set_string(ev, SLICE("datasha256"), buffer_slice(&hex), err) &&
              (!type_implied || event_set_string(ev, SLICE("datacontenttype"), SLICE(MEDIA_JSON), err));
    buffer_free(&hex);
    if (!ok) return false;
    if (!keep_data) event_remove_data(ev);
    event_trust_dataref(ev);
    return true;
}

static bool check_digest(const event *ev, slice bytes, error *err) {
    slice expected = event_text(ev, SLICE("datasha256"));
    if (!expected.ptr) return true;
    buffer hex = {0};
    bool ok = write_sha256(bytes, &hex, err) &&
              (slice_equal_nocase(buffer_slice(&hex), expected) ||
               error_set(err, ERROR_INVALID, "the blob does not match the event's datasha256"));
    buffer_free(&hex);
    return ok;
}

bool claim_loaded(event *ev, slice bytes, error *err) {
    if (!check_digest(ev, bytes, err)) return false;
    if (event_has_data(ev)) {
        slice present;
        if (!event_data(ev, &present, err)) return false;
        if (!slice_equal(present, bytes))
            return error_set(err, ERROR_INVALID, "the blob differs from the data that the event already has");
    } else if (!event_set_data(ev, bytes, err)) {
        return false;
    }
    event_trust_dataref(ev);
    return true;
}
