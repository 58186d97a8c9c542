/* The script's own coroutines, which run inside fibers. prelude.lua builds the library from these. */
#include "script/vm/state.h"

/* The script's outermost code runs in a coroutine too, but must not be able to tell. */
static bool is_scripts_own(lua_State *L) {
    const vm *v = vm_of(L);
    return L != v->main && !(v->running && L == v->running->thread);
}

/* Before a resume. Returns what `leave` needs to undo it. */
static int enter(lua_State *L) {
    lua_State *coroutine = lua_tothread(L, 1);
    if (!coroutine) vm_raise(L, "bad argument #1 to 'resume' (coroutine expected)");
    vm_check_depth(L);
    fiber *f = vm_of(L)->running;
    lua_pushboolean(L, f && f->behind_c);
    if (!f) return 1;
    f->behind_c = f->behind_c || !lua_isyieldable(L);
    f->innermost = coroutine;
    return 1;
}

/* After a resume. Returns whether the coroutine stopped because the fiber has to wait. */
static int leave(lua_State *L) {
    fiber *f = vm_of(L)->running;
    if (!f) return 0;
    f->behind_c = lua_toboolean(L, 1);
    f->innermost = L;
    lua_pushboolean(L, f->waiting);
    return 1;
}

static int yield(lua_State *L) {
    if (!is_scripts_own(L)) vm_raise(L, "coroutine.yield works only inside a coroutine that the script made");
    return lua_yield(L, lua_gettop(L));
}

static int in_coroutine(lua_State *L) {
    lua_pushboolean(L, is_scripts_own(L));
    return 1;
}

void vm_open_coroutines(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"enter", enter}, {"leave", leave}, {"yield", yield}, {"in_coroutine", in_coroutine}, {0}};
    luaL_setfuncs(L, functions, 0);
}
