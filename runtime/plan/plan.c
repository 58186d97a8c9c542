#include "plan/plan.h"

const plan_sink *plan_sink_for(const plan *p, const queue_destination *destination) {
    for (size_t i = 0; i < p->sink_count; i++) {
        if (p->sinks[i].destination == destination) return &p->sinks[i];
    }
    return NULL;
}

const plan_join *plan_join_for(const plan *p, const queue_destination *destination) {
    for (size_t i = 0; i < p->join_count; i++) {
        if (p->joins[i].destination == destination) return &p->joins[i];
    }
    return NULL;
}

const plan_webhook *plan_webhook_at(const plan *p, slice path) {
    for (size_t i = 0; i < p->webhook_count; i++) {
        if (slice_equal(p->webhooks[i].path, path)) return &p->webhooks[i];
    }
    return NULL;
}
