/* A guarded state with the helpers as the global `weir`, files and variables that a test makes up,
 * a global `store(name, ttl, max)`, and a global `wait(value)` that waits and returns its argument. */
#pragma once

#include "script/vm/fiber.h"
#include "script/vm/helpers.h"
#include "script/vm/value.h"
#include "unit.h"

typedef struct {
    /* Set before rig_open. Pairs of a name and its contents, ending in NULL. */
    const char *const *files, *const *variables;
    vm_options options;

    vm *vm;
    virtual_clock clock;
    buffer log, result;
    error failure_text;
    vm_failure failure;
    struct rig_job *running;
} rig;

/* One run of Lua text, as the file jobs/pipeline.lua. */
typedef struct rig_job {
    rig *rig;
    const char *code;
    bool started;
    vm_budget budget;
    fiber *fiber;
    double awaited;
} rig_job;

void rig_open(rig *r);

/* Opens it, sets the limits and ends loading. */
void rig_open_sealed(rig *r, int64_t cpu_ms, uint64_t memory);

/* Replaces the state, as a reload does. */
void rig_reopen(rig *r);
void rig_close(rig *r);

/* Runs code that cannot wait. Returns its results as text, apart by spaces, or "file:line: message". */
const char *rig_run(rig *r, const char *code);

fiber_status rig_start(rig_job *job, rig *r, const char *code);
fiber_status rig_resume(rig_job *job);

/* What the last run or job gave, as rig_run returns it. */
const char *rig_outcome(rig *r);

/* These use a rig that is named `r`. */
#define assert_gives(code, expected) assert_string_equal(rig_run(&r, code), expected)
#define assert_fails(code, part) (assert_contains(rig_run(&r, code), part), assert_true(r.failure.kind))
