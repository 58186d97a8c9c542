/* The state is a vm, so that specs read and write JSON exactly as pipelines do. It has no watchdog and no
 * memory limit, and gets Lua's own libraries back. */
#include "trial/specs.h"

#include <lualib.h>

#include "base/embedded.h"
#include "script/vm/helpers.h"
#include "trial/binding.h"

extern const embedded_file trial_module_files[];

typedef struct {
    const char *const *arguments;
    bool started, passed;
} session;

static void reopen_libraries(lua_State *L) {
    static const lua_CFunction openers[] = {luaopen_base, luaopen_package, luaopen_string, luaopen_table,
                                            luaopen_os};
    for (size_t i = 0; i < COUNT_OF(openers); i++) {
        lua_pushcfunction(L, openers[i]);
        lua_call(L, 0, 0);
    }
}

/* lua/test/NAME.lua becomes "weir.test.NAME". */
static void preload_modules(lua_State *L) {
    lua_getglobal(L, "package");
    lua_getfield(L, -1, "preload");
    for (const embedded_file *file = trial_module_files; file->path; file++) {
        slice path = slice_of(file->path);
        lua_pushliteral(L, "weir.test.");
        vm_push_slice(L, slice_cut(&path, '.'));
        lua_concat(L, 2);
        const char *chunk_name = lua_pushfstring(L, "=[weir]/test/%s", file->path);
        if (luaL_loadbuffer(L, file->contents.ptr, file->contents.len, chunk_name) != 0) lua_error(L);
        lua_remove(L, -2);
        lua_rawset(L, -3);
    }
    lua_pop(L, 2);
}

static int step(lua_State *L, void *context) {
    session *s = context;
    if (s->started) {
        s->passed = lua_toboolean(L, 1);
        return 0;
    }
    s->started = true;
    binding_open(L);
    lua_newtable(L);
    helpers_open(L, lua_gettop(L));
    lua_setfield(L, -2, "helpers");
    vm_provide(L, "weir.test.native");
    reopen_libraries(L);
    preload_modules(L);

    lua_getglobal(L, "require");
    lua_pushliteral(L, "weir.test.runner");
    lua_call(L, 1, 1);
    lua_newtable(L);
    for (const char *const *argument = s->arguments; *argument; argument++) {
        lua_pushstring(L, *argument);
        binding_append(L);
    }
    return 2;
}

bool specs_run(const char *const *arguments, bool *passed, error *err) {
    vm *v = vm_create(&(vm_options){.path = "weir test", .unsafe = true}, err);
    if (!v) return false;
    vm_set_limits(v, (vm_limits){INT64_MAX, UINT64_MAX});
    session s = {.arguments = arguments};
    vm_failure failure;
    bool ran = vm_call(v, NULL, step, &s, &failure);
    vm_free(v);
    *passed = s.passed;
    return ran || error_set(err, ERROR_INVALID, "%s", failure.message);
}
