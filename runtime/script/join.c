/* Joins: making a routed event a part of a group, and calling back on a group that has closed. */
#include "script/event_object.h"
#include "script/job.h"
#include "script/verdict.h"

static const join_rules *rules_of(const run *r) {
    return &r->script->joins[r->route->join - r->script->plan.joins];
}

static void refuse(run *r, const char *problem, slice attribute) {
    error err;
    error_format(&err, ERROR_INVALID, "join \"%s\" %s%.*s", r->route->join->name.ptr, problem,
                 SLICE_ARG(attribute));
    job_refuse(r, 422, slice_of(err.message));
}

/* Keeps the key that is in the script's `text`. False if that has failed the job. */
static bool keep_key(run *r) {
    const buffer *key = &r->script->text;
    if (!key->len && !key->failed) {
        refuse(r, "finds no key in this event", (slice){0});
        return false;
    }
    r->join_key = key->failed ? (slice){0} : arena_copy(&r->memory, buffer_slice(key));
    return r->join_key.ptr || job_check_output(r, &(error){.kind = ERROR_NO_MEMORY});
}

static bool key_from_attributes(run *r) {
    plan_texts by = rules_of(r)->by;
    buffer_clear(&r->script->text);
    if (event_key(r->event, by.items, by.count, &r->script->text)) return keep_key(r);
    size_t missing = 0;
    while (missing < by.count - 1 && event_find(r->event, by.items[missing]))
        missing++;
    refuse(r, "needs the attribute ", by.items[missing]);
    return false;
}

static void add_key_part(lua_State *L, int index, buffer *key, bool first) {
    slice part;
    if (!value_to_text(L, index, &part)) {
        vm_raise(L, "a key must be a string, a number or a list of them, not %s", value_type_name(L, index));
    }
    event_key_add(key, part, first);
}

static bool key_from_result(lua_State *L, run *r) {
    buffer *key = &r->script->text;
    buffer_clear(key);
    if (lua_istable(L, 1)) {
        /* A nil before the list's end is a missing part, which must not shorten the key. */
        int count = 0;
        for (lua_pushnil(L); lua_next(L, 1); lua_pop(L, 1))
            count++;
        for (int i = 1; i <= count; i++) {
            lua_rawgeti(L, 1, i);
            if (lua_isnil(L, -1) || value_is_null(L, -1)) {
                buffer_clear(key);
                break;
            }
            add_key_part(L, -1, key, i == 1);
            lua_pop(L, 1);
        }
    } else if (lua_toboolean(L, 1) && !value_is_null(L, 1)) {
        add_key_part(L, 1, key, true);
    }
    return keep_key(r);
}

static void stage_part(run *r, uint32_t needed) {
    error err;
    const route *to = r->route;
    bool staged = outbox_part(r->job->outbox, to->join, r->event, r->join_key, to->part, needed, &err);
    job_check_output(r, staged ? NULL : &err);
}

/* Only the queue knows which event is the first of its group, so `count` is asked of each, and later ones
 * need not know. A group whose first event gives none cannot complete, and expires. */
static void stage_counted_part(lua_State *L, run *r) {
    slice digits;
    uint64_t count = UINT32_MAX;
    bool given = !lua_isnil(L, 1) && !value_is_null(L, 1);
    if (given && !(value_to_text(L, 1, &digits) && slice_to_u64(digits, &count))) count = 0;
    if (count == 0 || count > UINT32_MAX) {
        refuse(r, "needs a count that is a whole number from 1", (slice){0});
        return;
    }
    stage_part(r, (uint32_t)count);
}

bool join_take(run *r) {
    const join_rules *rules = rules_of(r);
    /* An event is one part, however many it matches. */
    if (r->joined == r->route->join) return true;
    r->joined = r->route->join;
    if (rules->key.function) return false;
    if (!key_from_attributes(r)) return true;
    if (rules->count.function) return false;
    stage_part(r, rules->needed);
    return true;
}

static int ask(lua_State *L, run *r, const handler *h, run_awaiting answer) {
    run_push_handler(L, r, h);
    r->awaiting = answer;
    event_object_push_routed(L, r);
    return 2;
}

int join_take_step(lua_State *L, run *r) {
    const join_rules *rules = rules_of(r);
    run_awaiting answer = r->awaiting;
    if (answer == AWAIT_NOTHING) {
        return rules->key.function ? ask(L, r, &rules->key, AWAIT_JOIN_KEY)
                                   : ask(L, r, &rules->count, AWAIT_JOIN_COUNT);
    }
    lua_settop(L, 1);
    if (verdict_to(L, r->script, 1) || r->verdict_made || r->too_many_outputs) {
        verdict_conclude(L, r, 1);
    } else if (answer == AWAIT_JOIN_COUNT) {
        stage_counted_part(L, r);
    } else if (key_from_result(L, r)) {
        lua_settop(L, 0);
        if (rules->count.function) return ask(L, r, &rules->count, AWAIT_JOIN_COUNT);
        stage_part(r, rules->needed);
    }
    r->awaiting = AWAIT_NOTHING;
    lua_settop(L, 0);
    return 0;
}

/* ---- Callbacks ---- */

static void push_parts(lua_State *L, run *r, const queue_entry *entry) {
    lua_newtable(L);
    for (int collected = 0; entry; entry = entry->next) {
        if (entry->part && entry->part->slot.len) {
            vm_push_slice(L, entry->part->slot);
        } else {
            lua_pushinteger(L, ++collected);
        }
        event_object_push_record(L, r, entry->body);
        lua_rawset(L, -3);
    }
}

/* A string, or a list if it has several parts. */
static void push_key(lua_State *L, slice key) {
    int count = 0;
    lua_newtable(L);
    for (bool more = true; more;) {
        buffer *part = vm_scratch(L);
        more = event_key_cut(&key, part);
        vm_push_buffer(L, part);
        lua_rawseti(L, -2, ++count);
    }
    if (count > 1) return;
    lua_rawgeti(L, -1, 1);
    lua_remove(L, -2);
}

int join_step(lua_State *L, void *context) {
    run *r = context;
    if (r->awaiting == AWAIT_HANDLER) {
        verdict_conclude(L, r, 1);
        return 0;
    }
    run_push_handler(L, r, r->handler);
    push_parts(L, r, &r->job->group->entry);
    push_key(L, r->job->group->entry.key);
    return 3;
}
