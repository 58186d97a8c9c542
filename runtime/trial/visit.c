/* Ingress reports a request's events and then answers it, with nothing in between. So outcomes gather in the
 * trial, and the next answer claims them. */
#include "trial/visit.h"

#include <stdlib.h>

#include "base/units.h"

static slice keep(trial_outcomes *all, slice bytes) {
    slice copy = arena_copy(&all->memory, bytes);
    if (!copy.ptr) all->incomplete = true;
    return copy;
}

static trial_output **add_output(trial_outcomes *all, trial_output **place, const queue_entry *entry) {
    trial_output *output = arena_alloc(&all->memory, sizeof *output);
    if (!output) {
        all->incomplete = true;
        return place;
    }
    *output = (trial_output){.destination = entry->destination,
                             .record = keep(all, entry->body),
                             .key = keep(all, entry->key),
                             .delay_ms = entry->delay_ms};
    *place = output;
    return &output->next;
}

void visits_note_outcome(trial *t, const event_outcome *outcome) {
    if (!t->gathering && !(t->gathering = calloc(1, sizeof *t->gathering))) return;
    trial_outcomes *all = t->gathering;
    trial_outcome *noted = arena_alloc(&all->memory, sizeof *noted);
    if (!noted) {
        all->incomplete = true;
        return;
    }
    *noted =
        (trial_outcome){.id = keep(all, outcome->event->id),
                        .source = keep(all, outcome->event->source),
                        .type = keep(all, outcome->fate == FATE_INVALID ? SLICE("") : outcome->event->type),
                        .fate = outcome->fate,
                        .status = outcome->status,
                        .detail = keep(all, slice_of(outcome->detail)),
                        .drop_reason = keep(all, slice_of(outcome->drop_reason))};
    *(all->last ? &all->last->next : &all->first) = noted;
    all->last = noted;

    trial_output **place = &noted->outputs;
    for (const queue_entry *entry = outcome->outputs->transaction.appends; entry; entry = entry->next)
        place = add_output(all, place, entry);
    for (const outbox_reply *reply = outcome->outputs->replies; reply; reply = reply->next)
        place = add_output(all, place, &(queue_entry){.body = reply->record});
}

static void on_answer(void *context, int status, slice header_lines, slice body) {
    visit *v = context;
    v->answered = true;
    v->kept = v->trial->gathering;
    v->trial->gathering = NULL;
    v->header_lines = arena_copy(&v->memory, header_lines);
    v->body = arena_copy(&v->memory, body);
    bool whole = v->header_lines.ptr && v->body.ptr && !(v->kept && v->kept->incomplete);
    v->status = whole ? status : 503;
    if (!whole) v->header_lines = v->body = SLICE("");
    if (whole && v->kept) v->outcomes = v->kept->first;
}

static void outcomes_free(trial_outcomes *all) {
    if (all) arena_free(&all->memory);
    free(all);
}

void visit_free(visit *v) {
    list_remove(&v->trial->visits, &v->link);
    outcomes_free(v->kept);
    arena_free(&v->memory);
    free(v);
}

void visits_free(trial *t) {
    list_each (link, &t->visits)
        visit_free(CONTAINER_OF(link, visit, link));
    outcomes_free(t->gathering);
}

static bool copy_into(arena *memory, slice *text) {
    *text = arena_copy(memory, *text);
    return text->ptr != NULL;
}

static bool copy_request(script_request *r, arena *memory) {
    return header_list_keep(&r->headers, memory) && copy_into(memory, &r->method) &&
           copy_into(memory, &r->path) && copy_into(memory, &r->query) && copy_into(memory, &r->body);
}

static visit *begin(trial *t, script_request request, bool trusted) {
    visit *v = calloc(1, sizeof *v);
    if (!v) return NULL;
    v->trial = t;
    list_append(&t->visits, &v->link);
    if (!copy_request(&request, &v->memory)) {
        visit_free(v);
        return NULL;
    }
    responder reply = {on_answer, v};
    size_t limit = engine_plan(t->engine)->limits.body;
    if (request.body.len > limit) {
        /* The HTTP server's job, which a trial lacks. */
        error why;
        error_format(&why, ERROR_TOO_LARGE, "the body is larger than %s", units_size(limit).text);
        responder_error(reply, 413, SLICE(""), why.message);
    } else if (trusted) {
        ingress_submit(engine_ingress(t->engine), request.path, request.body, reply);
    } else {
        ingress_take(engine_ingress(t->engine), &request, reply);
    }
    return v;
}

visit *visit_post(trial *t, const script_request *request) {
    return begin(t, *request, false);
}

visit *visit_submit(trial *t, slice path, slice json) {
    return begin(t, (script_request){.path = path, .body = json}, true);
}
