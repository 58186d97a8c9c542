/* What became of an event, and how a refusal by the queue is worded. The engine's errands use these too. */
#include "base/units.h"
#include "ingress/ingress.h"

const char *event_fate_name(event_fate fate) {
    static const char names[FATE_COUNT][12] = {"accepted", "dropped",    "unmatched", "duplicate",
                                               "invalid",  "rejected",   "deferred",  "crashed",
                                               "full",     "unavailable"};
    return names[fate];
}

event_fate event_fate_of(const script_job *job) {
    if (job->crashed) return FATE_CRASHED;
    if (job->status >= 500) return FATE_DEFERRED;
    if (job->status >= 400) return FATE_REJECTED;
    if (job->unmatched) return FATE_UNMATCHED;
    return job->dropped ? FATE_DROPPED : FATE_ACCEPTED;
}

int refusal_explain(const queue *q, const queue_transaction *refused, error *why) {
    if (refused->outcome == QUEUE_TOO_LARGE) {
        error_set(why, ERROR_TOO_LARGE, "an output is larger than the %s that the queue can hold",
                  units_size(queue_traits_of(q).largest_body).text);
        return 413;
    }
    if (refused->outcome != QUEUE_FULL) {
        error_set(why, ERROR_UNAVAILABLE, "storage is failing; send the event again");
        return 503;
    }
    const char *name = queue_destination_name(refused->full).ptr;
    if (refused->too_many_groups)
        error_set(why, ERROR_UNAVAILABLE, "the join \"%s\" has too many open groups", name);
    else
        error_set(why, ERROR_UNAVAILABLE, "the backlog of \"%s\" is full", name);
    return 429;
}
