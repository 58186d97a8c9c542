#include "vm_rig.h"

#define PIPELINE "jobs/pipeline.lua"

static const char *look_up(const char *const *pairs, const char *name) {
    for (; pairs && *pairs; pairs += 2) {
        if (strcmp(*pairs, name) == 0) return pairs[1];
    }
    return NULL;
}

static bool read_file(void *context, const char *path, buffer *out, error *err) {
    const char *contents = look_up(((rig *)context)->files, path);
    if (!contents) return error_set(err, ERROR_NOT_FOUND, "cannot read %s", path);
    buffer_add_text(out, contents);
    return true;
}

static const char *get_env(void *context, const char *name) {
    return look_up(((rig *)context)->variables, name);
}

static void keep_log(void *context, log_level level, const char *message) {
    buffer_printf(&((rig *)context)->log, "%s %s\n", log_level_name(level), message);
}

static int push_awaited(lua_State *L, void *context) {
    lua_pushnumber(L, ((rig_job *)context)->awaited);
    return 1;
}

static int wait_for(lua_State *L) {
    fiber_check_wait(L, "wait");
    rig_job *job = ((rig *)vm_owner(L))->running;
    job->awaited = lua_tonumber(L, 1);
    return fiber_wait(L, push_awaited, job);
}

static int open_store(lua_State *L) {
    store_settings settings = {luaL_optinteger(L, 2, 0) * 1000, (uint64_t)luaL_optinteger(L, 3, 1 << 20)};
    vm_push_store(L, vm_check_slice(L, 1), settings);
    return 1;
}

static int add_globals(lua_State *L, void *context) {
    (void)context;
    lua_newtable(L);
    helpers_open(L, -1);
    lua_setglobal(L, "weir");
    lua_pushcfunction(L, wait_for);
    fiber_push_function(L);
    lua_setglobal(L, "wait");
    lua_register(L, "store", open_store);
    return 0;
}

void rig_reopen(rig *r) {
    error err;
    vm_free(r->vm);
    r->vm = vm_create(&r->options, &err);
    if (!r->vm) fail_msg("%s", err.message);
    assert_true(vm_call(r->vm, NULL, add_globals, NULL, &r->failure));
}

void rig_open(rig *r) {
    error err;
    vm_options *options = &r->options;
    options->path = PIPELINE;
    options->read_file = read_file;
    options->get_env = get_env;
    options->env_context = r;
    options->context = options->owner = r;
    options->clock = &r->clock;
    options->watchdog = watchdog_create(&err);
    options->stores = store_registry_create(&r->clock, &err);
    options->counts = count_registry_create(&err);
    options->log = logger_create(&(log_options){LOG_LEVEL_INFO, .output = keep_log, .context = r}, &err);
    assert_true(options->watchdog && options->stores && options->counts && options->log);
    rig_reopen(r);
    vm_set_limits(r->vm, (vm_limits){60000, VM_LOADING_MEMORY});
}

void rig_open_sealed(rig *r, int64_t cpu_ms, uint64_t memory) {
    error err;
    rig_open(r);
    vm_set_limits(r->vm, (vm_limits){cpu_ms, memory});
    assert_true(vm_seal(r->vm, &err));
}

void rig_close(rig *r) {
    vm_free(r->vm);
    watchdog_free(r->options.watchdog);
    store_registry_free(r->options.stores);
    count_registry_free(r->options.counts);
    logger_free(r->options.log);
    buffer_free(&r->log);
    buffer_free(&r->result);
}

static int run_code(lua_State *L, void *context) {
    rig_job *job = context;
    if (!job->started) {
        job->started = true;
        if (luaL_loadbuffer(L, job->code, strlen(job->code), "@" PIPELINE) != 0) return lua_error(L);
        return 1;
    }
    buffer *out = &job->rig->result;
    buffer_clear(out);
    for (int i = 1; i <= lua_gettop(L); i++) {
        slice text;
        if (i > 1) buffer_add_char(out, ' ');
        buffer_add(out, value_to_text(L, i, &text) ? text : slice_of(value_type_name(L, i)));
    }
    return 0;
}

const char *rig_outcome(rig *r) {
    if (!r->failure.kind) return buffer_text(&r->result);
    vm_failure_describe(&r->failure, &r->failure_text);
    return r->failure_text.message;
}

const char *rig_run(rig *r, const char *code) {
    r->failure.kind = 0;
    vm_call(r->vm, NULL, run_code, &(rig_job){r, code}, &r->failure);
    return rig_outcome(r);
}

fiber_status rig_start(rig_job *job, rig *r, const char *code) {
    *job = (rig_job){r, code};
    r->failure.kind = 0;
    r->running = job;
    return fiber_start(r->vm, &job->budget, run_code, job, &job->fiber, &r->failure);
}

fiber_status rig_resume(rig_job *job) {
    job->rig->failure.kind = 0;
    job->rig->running = job;
    return fiber_resume(job->fiber, &job->rig->failure);
}
