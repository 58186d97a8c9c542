#include "admin/operations.h"

static bool reload(const admin_subject *subject, document *answer, error *err) {
    if (!subject->engine) return error_set(err, ERROR_UNAVAILABLE, "weir is not running");
    if (!engine_reload(subject->engine, err)) return false;
    engine_report report;
    engine_read_report(subject->engine, &report);
    document_add_count(answer, answer->root, "generation", report.generation);
    return true;
}

static bool dispatch(const admin_subject *subject, const admin_request *request, document *answer,
                     error *err) {
    switch (request->verb) {
    case ADMIN_STATUS:
        return admin_report_status(subject, answer, err);
    case ADMIN_RELOAD:
        return reload(subject, answer, err);
    case ADMIN_DLQ_LIST:
    case ADMIN_DLQ_COUNT:
    case ADMIN_DLQ_REPLAY:
    case ADMIN_DLQ_PURGE:
        return admin_page_letters(subject, request, answer, err);
    case ADMIN_SINK_PAUSE:
    case ADMIN_SINK_RESUME:
        return admin_hold_backlog(subject, request, answer, err);
    case ADMIN_SINK_PEEK:
        return admin_peek_backlog(subject, request, answer, err);
    case ADMIN_SINK_MOVE:
    case ADMIN_SINK_PURGE:
        return admin_clear_backlog(subject, request, answer, err);
    case ADMIN_TAP_OPEN:
    case ADMIN_TAP_READ:
    case ADMIN_TAP_CLOSE:
        break;
    }
    return error_set(err, ERROR_UNAVAILABLE, "a tap needs a running weir");
}

bool admin_perform(const admin_subject *subject, const admin_request *request, buffer *out, error *err) {
    document answer = document_create();
    bool ok = dispatch(subject, request, &answer, err) && document_print(&answer, out, err);
    document_free(&answer);
    return ok;
}
