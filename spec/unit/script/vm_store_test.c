#include <pthread.h>

#include "vm_rig.h"

TEST(a_store_holds_json_values) {
    rig r = {0};
    rig_open(&r);
    assert_gives(
        "s = store 'cache' s:set('k', weir.json.decode '{\"z\":1.0,\"a\":[]}') return weir.json.encode(s:get 'k')",
        "{\"z\":1.0,\"a\":[]}");
    assert_gives("s:get('k').z = 2 return s:get('k').z", "1");
    assert_gives("s:set('no', false) return s:get 'no', s:get 'none', s:get('none', 5)", "false nil 5");
    assert_gives("s:set(1767225600123456, 'a') return s:get '1767225600123456', s:get(1767225600123457)",
                 "a nil");
    assert_gives("return s:add('id', 1), s:add('id', 2), s:get 'id', s:delete 'id', s:delete 'id'",
                 "true false 1 true false");
    assert_gives("return s:incr 'n', s:incr('n', 2.5), s:get 'n'", "1 3.5 3.5");
    assert_gives("s:set('n', nil) return s:get 'n'", "nil");
    assert_fails("s:incr 'k'", "not a number");
    assert_fails("s:get(nil)", "key is a string or a number, not nil");
    assert_fails("s.get 'k'", "with a colon");
    assert_fails("s:set('k', { f = print })", "value.f is a function");
    assert_fails("s:set('k', 1, 0)", "above zero");
    assert_fails("s:set('k', 1, 'soon')", "ttl: ");
    rig_close(&r);
}

TEST(entries_expire_on_the_replaceable_clock) {
    rig r = {0};
    rig_open(&r);
    assert_gives("s = store('cache', 10) s:set('usual', 1) s:set('long', 1, '1m') s:incr('n', 1, 10)", "");
    r.clock.now_ms += 9999;
    assert_gives("return s:get 'usual', s:incr('n', 1, 10)", "1 2");
    r.clock.now_ms += 1;
    assert_gives("return s:get 'usual', s:get 'long', s:incr 'n', s:add('usual', 2)", "nil 1 1 true");
    rig_close(&r);
}

TEST(the_least_recently_used_make_room) {
    rig r = {0};
    rig_open(&r);
    assert_gives("s, v = store('cache', 0, 3500), ('x'):rep(1000)\n"
                 "s:set('a', v) s:set('b', v) s:set('c', v) s:get 'a' s:set('d', v)\n"
                 "return s:get 'a' == v, s:get 'b', s:get 'c' == v, s:get 'd' == v",
                 "true nil true true");
    assert_fails("s:set('a', v:rep(4))", "does not fit into the store");
    assert_gives("return s:get 'a' == v", "true");
    rig_close(&r);
}

TEST(a_store_survives_a_reload_and_takes_new_settings_only_when_told) {
    rig r = {0};
    rig_open(&r);
    assert_gives("store('kept'):set('k', ('x'):rep(1000)) store('dropped'):incr 'n'", "");
    rig_reopen(&r);
    assert_gives("s = store('kept', 0, 500) return #s:get 'k'", "1000");
    store_registry_prune(r.options.stores);
    assert_gives("return #s:get 'k', store('dropped'):get 'n'", "1000 nil");
    vm_apply_store_settings(r.vm);
    assert_gives("return s:get 'k'", "nil");
    rig_close(&r);
}

enum { THREADS = 4, ROUNDS = 5000 };

static void *count_up(void *context) {
    rig *r = context;
    store *s = store_open(r->options.stores, SLICE("shared"), (store_settings){0, 1 << 20});
    error err;
    double sum;
    for (int i = 0; s && i < ROUNDS; i++) {
        store_increment(s, SLICE("n"), 1, STORE_DEFAULT_TTL, &sum, &err);
        count_registry_add(r->options.counts, SLICE("n"), NULL, 0, 1, &err);
    }
    if (s) store_close(s);
    return NULL;
}

TEST(threads_lose_no_increment) {
    rig r = {0};
    rig_open(&r);
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, count_up, &r), 0);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    assert_gives("return store('shared'):get 'n'", "20000");
    count_registry_render(r.options.counts, &r.log);
    assert_contains(buffer_text(&r.log), "weir_script_n_total 20000\n");
    rig_close(&r);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_store_holds_json_values),
        cmocka_unit_test(entries_expire_on_the_replaceable_clock),
        cmocka_unit_test(the_least_recently_used_make_room),
        cmocka_unit_test(a_store_survives_a_reload_and_takes_new_settings_only_when_told),
        cmocka_unit_test(threads_lose_no_increment),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
