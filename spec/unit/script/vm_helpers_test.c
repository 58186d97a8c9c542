#include "vm_rig.h"

static const char *const variables[] = {"REGION",   "eu",        "TOKEN",     "hunter2", "KEY_FILE",
                                        "/run/key", "LOST_FILE", "/run/lost", NULL};
static const char *const files[] = {"/run/key", "from a file\n\n", NULL};

TEST(a_variable_is_set_or_has_a_default) {
    rig r = {files, variables};
    rig_open(&r);
    assert_gives("return weir.env 'REGION', weir.env('NONE', 5), weir.env('NONE', nil)", "eu 5 nil");
    assert_gives("weir.env 'NONE'", "jobs/pipeline.lua:1: the environment variable NONE is not set");
    assert_gives(
        "return weir.secret('TOKEN'):reveal(), weir.secret('NONE', 'spare'):reveal(), weir.secret('NONE', nil)",
        "hunter2 spare nil");
    assert_gives("return weir.secret('KEY'):reveal()", "from a file\n");
    assert_fails("weir.secret 'NONE'", "set the environment variable NONE or NONE_FILE");
    assert_fails("weir.secret 'LOST'", "cannot read /run/lost");
    rig_close(&r);
}

TEST(a_secret_shows_only_when_revealed) {
    static const char *const attempts[] = {
        "return tostring(s)",
        "return weir.text(s)",
        "return ('%s'):format(s)",
        "return ('%q'):format(s)",
        "return tostring('a' .. s .. 1)",
        "return table.concat { s }",
        "return weir.json.encode { s }",
        "return weir.json.encode { [s] = 1 }",
        "error(s)",
        "error { message = s }",
        "return s + 1",
        "return s .. {}",
        "return #s",
        "return s:upper()",
        "return tostring(weir.url.escape(s))",
        "print(s, { s })",
        "weir.count('n', { token = s })",
        "store('s'):set(s, 1)",
        "store('s'):set('k', s)",
        "return weir.json.decode(s)",
    };
    rig r = {files, variables};
    rig_open(&r);
    assert_gives("s = weir.secret 'TOKEN' return tostring(s), 'a' .. s, ('a' .. s .. 1):reveal()",
                 "[secret] secret ahunter21");
    assert_gives("return weir.base64.encode('me:' .. s):reveal(), weir.equal(s, 'hunter2')",
                 "bWU6aHVudGVyMg== true");
    for (size_t i = 0; i < COUNT_OF(attempts); i++)
        assert_null(strcasestr(rig_run(&r, attempts[i]), "hunter2"));
    count_registry_render(r.options.counts, &r.log);
    assert_null(strstr(buffer_text(&r.log), "hunter2"));
    rig_close(&r);
}

TEST(encodings_and_digests_give_the_known_values) {
    rig r = {0};
    rig_open(&r);
    assert_gives("return weir.url.escape 'a b/é', weir.url.escape(1767225600123456)",
                 "a%20b%2F%C3%A9 1767225600123456");
    assert_gives("return weir.base64.encode '\\0\\255', weir.base64.decode 'aGk'", "AP8= hi");
    assert_fails("weir.base64.decode '*'", "invalid base64");
    assert_gives("return weir.sha256 'abc'",
                 "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
    assert_gives("return weir.hmac('sha256', \"It's a Secret to Everybody\", 'Hello, World!')",
                 "757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17");
    assert_fails("weir.hmac('md5', 'k', 's')", "weir.hmac takes \"sha256\"");
    assert_gives("return weir.equal('a', 'a'), weir.equal('a', 'ab'), weir.equal(nil, nil)",
                 "true false false");
    assert_gives("local id = weir.uuid() return #id, id:sub(15, 15), id ~= weir.uuid()", "36 4 true");
    rig_close(&r);
}

TEST(time_follows_the_replaceable_clock) {
    rig r = {.clock = {1772359200250}};
    rig_open(&r);
    assert_gives("return weir.time.now(), os.time(), os.date '!%F %T', weir.time.format()",
                 "1772359200.25 1772359200 2026-03-01 10:00:00 2026-03-01T10:00:00.250Z");
    assert_gives("return weir.time.format(weir.time.parse '2026-03-01T10:00:00.001+05:30')",
                 "2026-03-01T04:30:00.001Z");
    assert_gives("return os.time(os.date('*t', 86400))", "86400");
    assert_fails("weir.time.parse 'yesterday'", "expected RFC 3339");
    assert_fails("weir.time.format(1772359200250)", "takes seconds");
    rig_close(&r);
}

TEST(a_log_line_names_its_caller_and_stays_one_line) {
    rig r = {0};
    rig_open(&r);
    assert_gives(
        "weir.log.debug 'quiet'\n print('a', 1767225600123456, nil, { b = 1 })\n weir.log.error '%s\\nx'",
        "");
    assert_string_equal(buffer_text(&r.log), "info jobs/pipeline.lua:2: a 1767225600123456 nil {\"b\":1}\n"
                                             "error jobs/pipeline.lua:3: %s\\nx\n");
    rig_close(&r);
}

TEST(counts_render_as_prometheus_text_and_survive_a_reload) {
    rig r = {0};
    rig_open(&r);
    assert_gives("weir.count 'orders.big' weir.count('orders.big', { z = 1, a = 'x\"\\\\\\n\\255' }, 0.5)",
                 "");
    rig_reopen(&r);
    assert_gives("weir.count('orders_big_total', 2) weir.count('orders.big', { empty = '' })", "");
    count_registry_render(r.options.counts, &r.log);
    assert_string_equal(buffer_text(&r.log),
                        "# HELP weir_script_orders_big_total Counted by the pipeline.\n"
                        "# TYPE weir_script_orders_big_total counter\n"
                        "weir_script_orders_big_total 4\n"
                        "weir_script_orders_big_total{a=\"x\\\"\\\\\\n\xEF\xBF\xBD\",z=\"1\"} 0.5\n");
    assert_fails("weir.count('n', nil, -1)", "0 or more");
    assert_fails("weir.count('n', { __name__ = 'x' })", "starts with a letter");
    assert_fails("weir.count('n', { ['a.b'] = 1, a_b = 2 })", "the same name");
    assert_fails("weir.count('n', { 'eu' })", "labels by name");
    rig_close(&r);
}

TEST(counts_are_bounded) {
    rig r = {0};
    rig_open(&r);
    assert_gives("for i = 1, 1500 do weir.count('seen', { id = i }) end weir.count('seen', { id = 1 })", "");
    count_registry_render(r.options.counts, &r.log);
    assert_contains(buffer_text(&r.log), "weir_script_seen_total{id=\"1\"} 2\n");
    assert_contains(buffer_text(&r.log), "{id=\"1000\"} 1\nweir_script_seen_total{overflow=\"true\"} 500\n");
    assert_fails("for i = 1, 1000 do weir.count('name' .. i) end", "there are 256 names already");
    rig_close(&r);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_variable_is_set_or_has_a_default),
        cmocka_unit_test(a_secret_shows_only_when_revealed),
        cmocka_unit_test(encodings_and_digests_give_the_known_values),
        cmocka_unit_test(time_follows_the_replaceable_clock),
        cmocka_unit_test(a_log_line_names_its_caller_and_stays_one_line),
        cmocka_unit_test(counts_render_as_prometheus_text_and_survive_a_reload),
        cmocka_unit_test(counts_are_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
