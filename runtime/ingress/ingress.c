#include "ingress/ingress.h"

#include <stdlib.h>

#include "base/utf8.h"
#include "ingress/intake.h"

ingress *ingress_create(const ingress_options *options, error *err) {
    ingress *in = calloc(1, sizeof *in);
    if (!in) {
        error_no_memory(err);
        return NULL;
    }
    in->options = *options;
    in->next_ancestor = lineage_new_ancestor();
    return in;
}

void ingress_free(ingress *in) {
    if (!in) return;
    list_each (link, &in->spare) {
        intake *it = CONTAINER_OF(link, intake, link);
        arena_free(&it->memory);
        free(it);
    }
    buffer_free(&in->lines);
    buffer_free(&in->body);
    buffer_free(&in->replies);
    plan_release(in->plan);
    free(in);
}

void ingress_use(ingress *in, plan *p) {
    plan *old = in->plan;
    in->plan = plan_hold(p);
    plan_release(old);
}

bool ingress_idle(const ingress *in) {
    return !in->busy.count && !in->downloads.count;
}

void responder_error(responder reply, int status, slice header_lines, const char *cause) {
    buffer lines = {0}, body = {0};
    buffer_add(&lines, header_lines);
    header_write(&lines, SLICE("Content-Type"), SLICE(MEDIA_JSON));
    buffer_add_text(&body, "{\"error\":");
    utf8_add_quoted(&body, slice_of(cause));
    buffer_add_char(&body, '}');
    if (lines.failed || body.failed) lines.len = body.len = 0;
    reply.send(reply.context, status, buffer_slice(&lines), buffer_slice(&body));
    buffer_free(&lines);
    buffer_free(&body);
}
