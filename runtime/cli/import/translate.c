/* Reads every file, translates Brokers, then flows, then Triggers, and puts the pipeline together. */
#include "cli/import/translate.h"

#include "cli/import/resources.h"
#include "cli/import/routes.h"

/* One Lua function can hold only so many constants. */
enum { MOST_SINKS = 5000 };

static const char under_function[] = "local function under(url, path)\n"
                                     "  return (url:gsub(\"/+$\", \"\")) .. path\n"
                                     "end";

static void translate_resources(importer *im, code *flows) {
    for (resource *r = im->first; r && !im->failed; r = r->next) {
        im->current = r;
        if (r->kind == RESOURCE_BROKER) routes_prepare_broker(im, r);
    }
    for (resource *r = im->first; r && !im->failed; r = r->next) {
        im->current = r;
        if (r->kind == RESOURCE_SEQUENCE || r->kind == RESOURCE_PARALLEL) routes_add_flow(im, r, flows);
    }
    for (resource *r = im->first; r && !im->failed; r = r->next) {
        im->current = r;
        if (r->kind == RESOURCE_TRIGGER) routes_add_trigger(im, r);
        if (im->sink_names.count > MOST_SINKS)
            importer_fail(im, NULL, "this makes more than %d sinks; import fewer resources at a time",
                          MOST_SINKS);
    }
}

static code *gather_brokers(importer *im) {
    code_context *c = &im->code;
    code *block = code_block(c);
    for (const resource *r = im->first; r; r = r->next) {
        if (r->kind != RESOURCE_BROKER) continue;
        im->current = r;
        if (!r->triggers) {
            importer_remark(im, NULL, "it has no Triggers, so its events go nowhere");
            continue;
        }
        code_add(c, block, code_comment(c, importer_format(im, "==== %.*s ====", SLICE_ARG(r->title))));
        code_add(c, block, r->triggers);
    }
    return block;
}

static void add_section(code_context *c, code *file, const char *heading, const code *block) {
    if (!code_count(block)) return;
    code_add(c, code_add(c, file, code_comment(c, slice_of(heading))), block);
}

static code *list_entrances(importer *im) {
    code_context *c = &im->code;
    code *block = code_block(c);
    for (const resource *r = im->first; r; r = r->next) {
        if (r->kind == RESOURCE_TRIGGER) continue;
        slice line = importer_format(im, "%.*s for %.*s", SLICE_ARG(r->path), SLICE_ARG(r->title));
        code_add(c, block, code_comment_item(c, line));
    }
    return block;
}

static void write_pipeline(importer *im, const code *flows, buffer *lua) {
    code_context *c = &im->code;
    code *brokers = gather_brokers(im), *file = code_block(c);
    add_section(c, file, "Made from Knative manifests by weir import. Post events to:", list_entrances(im));
    add_section(c, file, "Not carried over:", im->omissions);
    add_section(c, file, "To check:", im->remarks);
    code_add(c, file, code_verbatim(c, "\nlocal weir = require \"weir\""));
    if (code_needs_variable_table(c)) code_add(c, file, code_verbatim(c, "local sinks = {}"));
    if (im->uses_under) {
        code_add(c, file,
                 code_comment(c, SLICE("A path under an address, whether or not that ends in a slash.")));
        code_add(c, file, code_verbatim(c, under_function));
    }
    add_section(c, file, "Dead-letter sinks", im->dead_letter_block);
    code_add(c, code_add(c, file, flows), brokers);
    code_print(c, file, lua);
    importer_allocated(im, !lua->failed && !im->notes->failed);
}

bool import_translate(const import_file *files, size_t count, buffer *lua, buffer *notes, error *err) {
    importer im = {.notes = notes, .err = err};
    im.code.memory = &im.memory;
    im.omissions = code_block(&im.code);
    im.remarks = code_block(&im.code);
    im.dead_letter_block = code_block(&im.code);
    code *flows = code_block(&im.code);

    for (size_t i = 0; i < count && !im.failed; i++)
        resources_add_file(&im, &files[i]);
    if (!im.failed && !im.first) {
        error_format(err, ERROR_INVALID, "there is no Broker, Trigger, Sequence or Parallel in %s",
                     count == 1 ? files[0].name : "these files");
        im.failed = true;
    }
    translate_resources(&im, flows);
    if (!im.failed) write_pipeline(&im, flows, lua);

    map *maps[] = {&im.code.variables, &im.resources, &im.sink_names,
                   &im.variable_names, &im.addresses, &im.dead_letter_sinks};
    for (size_t i = 0; i < COUNT_OF(maps); i++)
        map_free(maps[i]);
    arena_free(&im.memory);
    return !im.failed;
}
