/* weir eval: runs each event of a file through the pipeline's handlers, and shows what would commit. */
#include "cli/eval_report.h"
#include "cli/input.h"
#include "cli/rehearsal.h"
#include "cli/terminal.h"
#include "queue/admin.h"
#include "json/string.h"

typedef struct {
    trial *trial;
    slice path;
    bool json, colour;
    size_t failed;
    buffer output;
    arena scratch;
} evaluation;

/* False if it waits for something that will never happen. */
static bool await_answer(trial *t, const visit *v) {
    for (int64_t ms = 0; ms >= 0; ms = loop_next_timer_ms(t->loop)) {
        loop_advance(t->loop, ms);
        if (v->answered) return true;
        for (uint64_t id; stage_take(&t->network, &id);)
            stage_fail(&t->network, id, SLICE("weir eval has no network; weir test can script the answer"),
                       0);
    }
    return false;
}

/* Nothing is delivered, so the outputs of a long file would fill their backlogs. */
static bool discard_outputs(queue *q, const trial_outcome *outcome, error *err) {
    uint64_t count;
    for (const trial_output *output = outcome->outputs; output; output = output->next) {
        if (output->destination && !queue_purge(q, output->destination, &count, err)) return false;
    }
    return true;
}

static slice string_member(slice json, slice key, arena *memory) {
    json_value object;
    error ignored;
    bool scanned = json_scan(json, JSON_MAX_DEPTH, memory, &object, &ignored);
    return scanned ? json_member_string(object, key, memory) : SLICE("");
}

static bool report(evaluation *e, const event_file_entry *entry, const visit *v, error *err) {
    /* An event that is too large or too deep is refused before it has an outcome of its own. */
    trial_outcome refusal = {.fate = FATE_INVALID, .status = v->status};
    if (!v->outcomes) {
        refusal.id = string_member(entry->json, SLICE("id"), &e->scratch);
        refusal.detail = string_member(v->body, SLICE("error"), &e->scratch);
    }
    eval_report shown = {engine_plan(e->trial->engine), v->outcomes ? v->outcomes : &refusal, entry->line};
    e->failed += shown.outcome->status >= 400;
    if (e->json)
        eval_report_write_json(&shown, &e->output);
    else
        eval_report_write_text(&shown, e->colour, &e->output);
    return discard_outputs(e->trial->queue, shown.outcome, err);
}

static bool evaluate(evaluation *e, const event_file_entry *entry, error *err) {
    arena_reset(&e->scratch);
    /* An array in the file's array is no event, and must not be taken for a batch. */
    slice json = slice_starts_with(entry->json, SLICE("[")) ? SLICE("[[]]") : entry->json;
    visit *v = visit_submit(e->trial, e->path, json);
    if (!v) return error_no_memory(err);
    if (!await_answer(e->trial, v))
        return error_set(err, ERROR_UNAVAILABLE, "the event at line %zu never finished", entry->line);
    bool ok = report(e, entry, v, err);
    visit_free(v);
    return ok;
}

static cli_status evaluate_all(evaluation *e, const event_file *file) {
    terminal_progress progress = terminal_progress_start("evaluating", file->count);
    /* On one terminal, the results themselves show the progress. */
    progress.enabled = progress.enabled && !terminal_is_interactive(stdout);
    error err;
    bool ok = true, printed = true;
    for (size_t i = 0; ok && printed && i < file->count; i++) {
        ok = evaluate(e, &file->entries[i], &err);
        printed = terminal_print(stdout, &e->output);
        terminal_progress_update(&progress, i + 1);
    }
    terminal_progress_clear(&progress);
    if (!ok) return cli_fail("%s", err.message);
    if (!printed) return CLI_FAILED;
    return e->failed ? cli_fail("%zu of %zu events failed", e->failed, file->count) : CLI_DONE;
}

static cli_status run(const cli_args *args) {
    const char *path = cli_has(args, "path") ? cli_value(args, "path") : "/";
    if (path[0] != '/' || strpbrk(path, "?# "))
        return cli_wrong_usage(args, "--path must be a path such as /orders, with no query and no spaces");
    evaluation e = {.trial = rehearsal_load(args),
                    .path = slice_of(path),
                    .json = cli_has(args, "json"),
                    .colour = terminal_has_colour(stdout)};
    if (!e.trial) return CLI_FAILED;

    input_events input;
    error err;
    cli_status status = input_read_events(args->operands[1], &input, &err) ? evaluate_all(&e, &input.file)
                                                                           : cli_fail("%s", err.message);
    input_events_free(&input);
    buffer_free(&e.output);
    arena_free(&e.scratch);
    trial_free(e.trial);
    return status;
}

static const cli_flag flags[] = {
    {.name = "path", .argument = "PATH", .help = "The request path that the events were posted to: /"},
    {.name = "json", .help = "Print a line of JSON for each event"},
    REHEARSAL_FLAGS,
    {0},
};

const cli_command cli_eval = {
    .name = "eval",
    .summary = "Run events through a pipeline with no network and no disk, and print the outputs",
    .details = "EVENTS, or else standard input, holds one event, an array, or JSON Lines.\n"
               "Outputs are shown and go no further: nothing is delivered, and emitted events\n"
               "are not routed. Calls to services fail. The exit status is 1 if an event failed.",
    .example = "weir eval pipeline.lua events.json\n"
               "weir eval pipeline.lua --stub-env --json < events.jsonl | jq .sent",
    .flags = flags,
    .operands = "FILE [EVENTS]",
    .fewest_operands = 1,
    .most_operands = 2,
    .run = run,
};
