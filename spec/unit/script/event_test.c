#include "event/data.h"
#include "pipeline_rig.h"

#define assert_passes(body, members) assert_string_equal(pipeline_handle(&p, body, members), "")
#define assert_fails(body, members, part) assert_contains(pipeline_handle(&p, body, members), part)
#define assert_edits(body, data, expected) \
    assert_string_equal(pipeline_handle(&p, body " weir.reply(ev)", "\"data\":" data), "reply:t=" expected)

TEST(attributes_are_typed_fields_that_are_checked_on_assignment) {
    pipeline p = {0};
    assert_passes("assert(ev.id == 'e1' and ev.n == 7 and ev.on == true and ev.absent == nil)"
                  "ev.big = 2^40 ev.n = nil assert(ev.big == '1099511627776' and ev.n == nil)"
                  "ev:set_attr('get', 'x') assert(ev:attr 'get' == 'x' and ev:attrs().get == 'x')"
                  "assert(ev.request_path == '/in' and ev.data == nil and ev.raw == nil)"
                  "assert(weir.json.decode(tostring(ev)).big == ev.big)",
                  "\"n\":7,\"on\":true");
    assert_fails("\nev.room_id = 1", NULL, "500 p.lua:2: \"room_id\" is not a valid attribute name");
    assert_fails("ev.x = {}", NULL, "x must be a string, a number or a boolean, not table");
    assert_fails("ev.time = 'noon'", NULL, "RFC 3339");
    assert_fails("ev.get = 1", NULL, "call ev:set_attr");
    assert_fails("ev.get 'a'", NULL, "ev:get(path, default) needs an event");
    pipeline_close(&p);
}

TEST(what_a_script_does_not_touch_does_not_change) {
    pipeline p = {0};
    assert_edits("local _ = ev.data.a", "{ \"b\":1,  \"a\":\"\\u00e9\" }", "{ \"b\":1,  \"a\":\"\\u00e9\" }");
    assert_edits("ev.data.m = 1", "{\"z\":[],\"id\":9007199254740993,\"p\":1.10,\"n\":null}",
                 "{\"z\":[],\"id\":9007199254740993,\"p\":1.10,\"n\":null,\"m\":1}");
    assert_edits("ev.data = ev.data", "1.10", "1.10");
    assert_edits("ev = ev:child { type = 't', data = ev.data[1] }", "[{\"p\":1.10}]", "{\"p\":1.10}");
    pipeline_close(&p);
}

TEST(the_content_type_says_what_a_string_of_data_means) {
    pipeline p = {0};
    assert_edits("ev.data = 'hi'", "1", "\"hi\"");
    assert_edits("ev.datacontenttype = 'text/plain' ev.data = 'hi' assert(ev:get('a', 5) == 5)", "1", "hi");
    assert_edits("ev.data.a = 2 ev.datacontenttype = 'text/plain' assert(ev.data == '{\"a\":2}')", "{}",
                 "{\"a\":2}");
    assert_edits("ev.datacontenttype = 'text/plain' ev.data = {} ev.data.a = 1 "
                 "assert(ev.datacontenttype == 'application/json')",
                 "1", "{\"a\":1}");
    assert_edits("ev.data.a = 1 assert(ev.raw == '{\"a\":1}') ev.raw = '[2]' assert(ev.data[1] == 2)", "{}",
                 "[2]");
    assert_edits("ev = { type = 't', data_base64 = 'aGk=' }", "1", "hi");
    pipeline_close(&p);
}

/* Each edit is made on an event that is still text, and on one whose data the script holds. */
TEST(get_and_set_do_the_same_whether_or_not_the_script_holds_the_data) {
    pipeline p = {0};
    assert_passes(
        "local paths = { 'a', 'a.b', 'a[1]', 'l', 'l[1]', 'l[2].x', 'l[3]', 'l[4]', 'l.x', 'n', 'n.x', 'n[1]',"
        "  'n[2]', 'e[1]', 'e.x', 'o.x', 'o[1]', 's.x', 'new.x[1].y', 'one[1]', { 'l', 2, 'x' }, {} }\n"
        "local values = { 1, 'x', { y = 1 }, weir.null, false }\n"
        "for _, path in ipairs(paths) do for i = 0, #values do\n"
        "  local text, held = ev:clone(), ev:clone() local data = held.data\n"
        "  local where = weir.json.encode(path) .. i\n"
        "  assert(weir.json.encode(text:get(path, 'none')) == weir.json.encode(held:get(path, 'none')), where)\n"
        "  assert(pcall(text.set, text, path, values[i]) == pcall(held.set, held, path, values[i]), where)\n"
        "  assert(text.raw == held.raw, where)\n"
        "  assert(#path == 0 or weir.json.encode(data) == held.raw, where)\n"
        "end end",
        "\"data\":{\"a\":{\"b\":2},\"l\":[1,{\"x\":2}],\"n\":null,\"e\":[],\"o\":{},\"s\":\"t\",\"one\":[1]}");
    assert_edits("local _ = ev.data ev:get('a').b = 9", "{\"a\":{\"b\":2}}", "{\"a\":{\"b\":2}}");
    assert_fails("ev:get { 'a', nil, 'b' }", NULL, "a path is a list of strings");
    pipeline_close(&p);
}

TEST(reading_data_that_only_claims_to_be_json_is_the_senders_fault) {
    static const char *const cases[][2] = {{"read", "400 "},
                                           {"get", "400 "},
                                           {"set", "400 "},
                                           {"pass", "reply:pass={"},
                                           {"caught", "500 p.lua:4: own"}};
    pipeline p = {0};
    pipeline_load(&p, "weir.on('read', function(ev) return ev.data end) weir.on('pass', weir.reply)\n"
                      "weir.on('get', function(ev) ev:get 'a' end)\n"
                      "weir.on('set', function(ev) ev:set('a', 1) end)\n"
                      "weir.on('caught', function(ev) pcall(ev.get, ev, 'a') error 'own' end)");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        trial t;
        error err;
        trial_prepare(&t, &p, cases[i][0], "\"datacontenttype\":\"application/json\"");
        assert_true(event_set_data(&t.event, SLICE("{"), &err));
        trial_run(&t);
        assert_contains(trial_outcome(&t), cases[i][1]);
        trial_end(&t);
    }
    pipeline_close(&p);
}

TEST(children_are_counted_over_all_handlers_and_get_the_same_ids_again) {
    pipeline p = {0};
    pipeline_load(&p, "local function bear(ev) local child = ev:clone():child { type = 'c' }\n"
                      "  assert(child.causationid == 'e1' and child.source == '/s' and child.region == nil)\n"
                      "  assert(ev:child({ type = 'c' }, 5).id == ev:child({ type = 'c' }, '5').id)\n"
                      "  weir.reply { type = child.id } end\n"
                      "weir.on('*', bear) weir.on('*', bear)");
    buffer first = {0};
    buffer_add_text(&first, pipeline_route(&p, "t", "\"region\":\"eu\""));
    assert_string_equal(pipeline_route(&p, "t", NULL), buffer_text(&first));
    slice second = buffer_slice(&first);
    slice one = slice_cut(&second, ' ');
    assert_true(slice_starts_with(one, SLICE("reply:")) && one.len == second.len &&
                !slice_equal(one, second));
    buffer_free(&first);
    pipeline_close(&p);
}

TEST(a_new_event_gets_its_defaults) {
    pipeline p = {.clock = {1000}};
    assert_passes(
        "local new = weir.event { type = 'n', data = { ev } }\n"
        "assert(#new.id == 36 and new.source == '/weir' and new.time == '1970-01-01T00:00:01.000Z')\n"
        "assert(new.data[1].id == 'e1')",
        NULL);
    assert_fails("weir.event { type = 'n', data = 1, raw = 'x' }", NULL, "give data or raw, not both");
    assert_fails("ev.data.me = ev weir.reply(ev)", "\"data\":{}", "500 p.lua:1: ");
    pipeline_close(&p);
}

TEST(an_event_kept_past_its_handler_raises) {
    pipeline p = {0};
    pipeline_load(&p, "local kept, data\n"
                      "weir.on('keep', function(ev) kept, data = ev, ev.data end)\n"
                      "weir.on('field', function() return kept.id end)\n"
                      "weir.on('send', function() weir.reply(kept) end)\n"
                      "weir.on('data', function() weir.reply { type = 'd', data = data } end)");
    pipeline_route(&p, "keep", "\"data\":{\"p\":1.10}");
    assert_contains(pipeline_route(&p, "field", NULL), "500 p.lua:3: this event was kept past its handler");
    assert_contains(pipeline_route(&p, "send", NULL), "500 p.lua:4: this event was kept past its handler");
    assert_string_equal(pipeline_route(&p, "data", NULL), "reply:d={\"p\":1.10}");
    pipeline_close(&p);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(attributes_are_typed_fields_that_are_checked_on_assignment),
        cmocka_unit_test(what_a_script_does_not_touch_does_not_change),
        cmocka_unit_test(the_content_type_says_what_a_string_of_data_means),
        cmocka_unit_test(get_and_set_do_the_same_whether_or_not_the_script_holds_the_data),
        cmocka_unit_test(reading_data_that_only_claims_to_be_json_is_the_senders_fault),
        cmocka_unit_test(children_are_counted_over_all_handlers_and_get_the_same_ids_again),
        cmocka_unit_test(a_new_event_gets_its_defaults),
        cmocka_unit_test(an_event_kept_past_its_handler_raises),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
