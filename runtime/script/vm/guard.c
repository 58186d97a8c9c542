/* Interrupting a script. A hook slows every instruction, so there is none until the watchdog or the
 * allocator raises the alarm. Once a call is being stopped the hook stays, and raises again at each
 * instruction, so that pcall in a loop cannot swallow the error. */
#include "script/vm/state.h"

enum { DEEPEST_C_STACK = 1 << 20 };

static void on_instruction(lua_State *L, lua_Debug *frame) {
    (void)frame;
    vm_attend(vm_of(L), L);
}

/* LuaJIT has one hook for all of a state's coroutines, and lets it be set while they run. Setting it
 * rewrites flags that a running hook changes too, so one that is set is left alone. */
void vm_alarm(vm *v) {
    pthread_mutex_lock(&v->hook_lock);
    atomic_store_explicit(&v->alarmed, true, memory_order_relaxed);
    if (lua_gethook(v->main) != on_instruction || !lua_gethookmask(v->main))
        lua_sethook(v->main, on_instruction, LUA_MASKCOUNT, 1);
    pthread_mutex_unlock(&v->hook_lock);
}

static void end_alarm(vm *v) {
    pthread_mutex_lock(&v->hook_lock);
    atomic_store_explicit(&v->alarmed, false, memory_order_relaxed);
    lua_sethook(v->main, NULL, 0, 0);
    pthread_mutex_unlock(&v->hook_lock);
}

void vm_stop(vm *v, vm_failure_kind why) {
    if (!v->running || v->stopping) return;
    v->stopping = why;
    v->stopped_at = vm_find_line(v->running);
    vm_alarm(v);
}

void vm_attend(vm *v, lua_State *L) {
    if (!v->running) return;
    if (!v->stopping && v->memory.collection_due) {
        vm_collect(v);
        if (v->memory.used > v->memory.limit) vm_stop(v, VM_FAILURE_MEMORY);
    }
    if (watch_overdue(&v->watch)) vm_stop(v, VM_FAILURE_CPU);
    if (v->stopping) vm_raise(L, "the budget is spent");
    end_alarm(v);
}

void vm_check_budget(lua_State *L) {
    vm_check_alarm(vm_of(L), L);
}

/* The stack's address needs no undoing when an error unwinds, as a count of calls would. */
void vm_check_depth(lua_State *L) {
    const vm *v = vm_of(L);
    if (v->running && (uintptr_t)__builtin_frame_address(0) + DEEPEST_C_STACK < v->stack_base)
        vm_raise(L, "stack overflow");
}

static int check_depth(lua_State *L) {
    vm_check_depth(L);
    return 0;
}

static int is_stopping(lua_State *L) {
    lua_pushboolean(L, vm_of(L)->stopping != 0);
    return 1;
}

void vm_open_guard(lua_State *L) {
    static const luaL_Reg functions[] = {{"check_depth", check_depth}, {"is_stopping", is_stopping}, {0}};
    luaL_setfuncs(L, functions, 0);
}
