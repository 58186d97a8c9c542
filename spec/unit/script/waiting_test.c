#include "pipeline_rig.h"

#define LOOK_UP(options)                                                      \
    "local api = weir.service('api', { url = 'http://h/v1', " options " })\n" \
    "weir.on('*', function(ev) local res, err = api:get '/x'\n"               \
    "  weir.reply { type = ev.type, data = res and res.body or err } end)\n"

#define BLOBS "local blobs = weir.blobs('b', { dir = 'd', url = 'http://gw/blobs' })\n"

TEST(a_call_sends_what_it_was_given_and_returns_the_response) {
    pipeline p = {0};
    pipeline_load(
        &p, "local api = weir.service('api', { url = 'http://h/v1', headers = { a = 1, b = 2 } })\n"
            "weir.on('*', function()\n"
            "  local res = api:post('/x', { query = { q = 'a b' }, headers = { B = 3 }, json = { 1 } })\n"
            "  local other = api:request('put', '/y', { form = { k = 'v&' } })\n"
            "  weir.reply { type = 'r', data = { res.status, res.ok, res.headers['x-a'], res:json().n,\n"
            "    other.ok, other:json() == nil } } end)");
    trial t;
    trial_route(&t, &p, "t", NULL);
    const http_call *call = pipeline_call(&p);
    assert_slice(call->label, "api");
    assert_slice(call->target, "/v1/x?q=a%20b");
    assert_slice(call->header_lines, "b: 3\r\na: 1\r\ncontent-type: application/json\r\n");
    assert_slice(call->body[0], "[1]");
    assert_int_equal(call->max_body, p.plan->limits.body);
    pipeline_answer(&p, 200, "{\"n\":5}");
    assert_slice(pipeline_call(&p)->method, "PUT");
    assert_slice(pipeline_call(&p)->body[0], "k=v%26");
    pipeline_answer(&p, 500, "<html>");
    assert_string_equal(trial_outcome(&t), "reply:r=[200,true,\"1, 2\",5,false,true]");
    trial_end(&t);
    pipeline_close(&p);
}

TEST(a_path_cannot_leave_the_services_url) {
    pipeline p = {0};
    pipeline_load(&p, "local api = weir.service('api', { url = 'http://h/v1' })\n"
                      "weir.on('*', function(ev) pcall(api.get, api, ev.type) api:get(ev.type) end)");
    assert_contains(pipeline_route(&p, "/../admin", NULL), "500 p.lua:2: service:get: ");
    assert_contains(pipeline_route(&p, "http://other/", NULL), "500 p.lua:2: service:get: ");
    pipeline_close(&p);
}

TEST(jobs_wait_side_by_side_and_the_timeout_includes_the_wait_for_a_slot) {
    pipeline p = {0};
    pipeline_load(&p, LOOK_UP("concurrency = 2, timeout = '1s'"));
    trial t[4];
    for (size_t i = 0; i < COUNT_OF(t); i++)
        trial_route(&t[i], &p, (const char *[]){"a", "b", "c", "d"}[i], NULL);
    assert_int_equal(p.calls.count, 2);
    loop_advance(p.loop, 600);
    pipeline_answer(&p, 200, "first");
    assert_string_equal(trial_outcome(&t[0]), "reply:a=\"first\"");
    assert_int_equal(p.calls.count, 2);
    loop_advance(p.loop, 400);
    assert_contains(trial_outcome(&t[3]),
                    "reply:d=\"service \\\"api\\\": timed out after 1s while waiting for a free slot");
    for (size_t i = 0; i < COUNT_OF(t); i++)
        trial_end(&t[i]);
    pipeline_close(&p);
}

TEST(ending_a_waiting_job_frees_its_slot_and_a_job_keeps_its_script_alive) {
    pipeline p = {0};
    pipeline_load(&p, LOOK_UP("concurrency = 1"));
    trial running, queued, last;
    trial_route(&running, &p, "a", NULL);
    trial_route(&queued, &p, "b", NULL);
    trial_route(&last, &p, "c", NULL);
    pipeline_load(&p, "");
    trial_end(&queued);
    trial_end(&running);
    pipeline_answer(&p, 200, "old");
    assert_false(running.finished || queued.finished);
    assert_string_equal(trial_outcome(&last), "reply:c=\"old\"");
    trial_end(&last);
    pipeline_close(&p);
}

TEST(the_wall_budget_ends_a_job_where_it_waits) {
    pipeline p = {0};
    pipeline_load(&p, LOOK_UP("timeout = '1h'") "weir.config { limits = { wall = '2s' } }");
    trial t;
    trial_route(&t, &p, "a", NULL);
    loop_advance(p.loop, 2000);
    assert_string_equal(trial_outcome(&t), "500 p.lua:2: handler \"*\" used up its 2s wall time budget");
    assert_null(pipeline_call(&p));
    trial_end(&t);
    pipeline_close(&p);
}

TEST(a_401_renews_the_token_once) {
    pipeline p = {0};
    pipeline_load(&p,
                  LOOK_UP("oauth2 = { token_url = 'http://id/t', client_id = 'i', client_secret = 's' }"));
    trial t;
    trial_route(&t, &p, "a", NULL);
    loop_advance(p.loop, 0);
    pipeline_answer(&p, 200, "{\"access_token\":\"one\",\"token_type\":\"Bearer\"}");
    loop_advance(p.loop, 0);
    assert_slice(pipeline_call(&p)->header_lines, "authorization: Bearer one\r\n");
    pipeline_answer(&p, 401, "");
    loop_advance(p.loop, 0);
    pipeline_answer(&p, 200, "{\"access_token\":\"two\",\"token_type\":\"Bearer\"}");
    loop_advance(p.loop, 0);
    assert_slice(pipeline_call(&p)->header_lines, "authorization: Bearer two\r\n");
    pipeline_answer(&p, 401, "still no");
    assert_string_equal(trial_outcome(&t), "reply:a=\"still no\"");
    trial_end(&t);
    pipeline_close(&p);
}

TEST(offloaded_data_comes_back_with_its_edits) {
    pipeline p = {0};
    pipeline_load(&p, BLOBS
                  "weir.on('trip', function(ev) ev.data.n = 2\n"
                  "  assert(blobs:offload(ev)) assert(ev.data == nil and ev.dataref and ev.datasha256)\n"
                  "  assert(blobs:load(ev)) assert(ev.data.n == 2) weir.reply(ev)\n"
                  "  local fields = ev:attrs() fields.data = ev.data weir.event(fields)\n"
                  "  ev.data.n = 3 assert(not pcall(weir.reply, ev) and not pcall(weir.reply, fields)) end)\n"
                  "weir.on('foreign', function(ev) local ok, _, retryable = blobs:load(ev)\n"
                  "  assert(ok == nil and retryable == false) end)");
    assert_string_equal(pipeline_route(&p, "trip", "\"data\":{\"n\":1}"), "reply:trip={\"n\":2}");
    assert_string_equal(pipeline_route(&p, "foreign", "\"dataref\":\"http://other/blobs/x\""), "");
    trial t;
    trial_route(&t, &p, "trip", "\"data\":{}");
    trial_end(&t);
    loop_advance(p.loop, 0);
    assert_false(t.finished);
    pipeline_close(&p);
}

TEST(a_job_is_not_finished_until_its_claim_checks_are_stored) {
    pipeline p = {0};
    pipeline_load(
        &p, BLOBS
        "weir.on('*', weir.sink('s', { url = 'http://h', claim_check = { store = blobs, over = 1 } }))");
    trial cancelled, t;
    trial_route(&cancelled, &p, "a", "\"data\":[1]");
    trial_route(&t, &p, "b", "\"data\":[1]");
    assert_false(t.finished);
    trial_end(&cancelled);
    loop_advance(p.loop, 0);
    assert_string_equal(trial_outcome(&t), "s:b");
    assert_false(cancelled.finished);
    trial_end(&t);
    pipeline_close(&p);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_call_sends_what_it_was_given_and_returns_the_response),
        cmocka_unit_test(a_path_cannot_leave_the_services_url),
        cmocka_unit_test(jobs_wait_side_by_side_and_the_timeout_includes_the_wait_for_a_slot),
        cmocka_unit_test(ending_a_waiting_job_frees_its_slot_and_a_job_keeps_its_script_alive),
        cmocka_unit_test(the_wall_budget_ends_a_job_where_it_waits),
        cmocka_unit_test(a_401_renews_the_token_once),
        cmocka_unit_test(offloaded_data_comes_back_with_its_edits),
        cmocka_unit_test(a_job_is_not_finished_until_its_claim_checks_are_stored),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
