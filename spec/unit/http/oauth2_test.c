#include "http/oauth2.h"
#include "unit.h"

/* A token source on a virtual loop, with a client whose calls the test answers. */
typedef struct {
    http_client client;
    http_call *call;
    int fetches;
    virtual_clock clock;
    loop *loop;
    oauth2_source *source;
} rig;

typedef struct {
    oauth2_waiter waiter;
    char heard[sizeof(error)];
    oauth2_source **frees;
} listener;

static void start(http_client *client, http_call *call) {
    rig *r = CONTAINER_OF(client, rig, client);
    assert_null(r->call);
    r->call = call;
    r->fetches++;
}

static void cancel(http_client *client, http_call *call) {
    rig *r = CONTAINER_OF(client, rig, client);
    assert_ptr_equal(r->call, call);
    r->call = NULL;
}

static void rig_open(rig *r) {
    *r = (rig){.client = {start, cancel}};
    error err;
    r->loop = loop_create_virtual(&r->clock, &err);
    oauth2_options options = {SLICE("https://auth.test/token"), SLICE("a:b"), SLICE("hunter2"), SLICE("x y")};
    r->source = oauth2_create(r->loop, &r->client, &options, &err);
    assert_non_null(r->source);
}

static void rig_close(rig *r) {
    oauth2_free(r->source);
    assert_null(r->call);
    loop_close(r->loop);
}

static void respond(rig *r, int status, const char *body) {
    http_call *call = r->call;
    r->call = NULL;
    assert_non_null(call);
    if (call) call->done(call, &(http_response){.status = status, .body = slice_of(body)}, NULL);
}

static void on_done(oauth2_waiter *waiter, slice authorization, const error *err) {
    listener *l = CONTAINER_OF(waiter, listener, waiter);
    if (l->frees) {
        oauth2_free(*l->frees);
        *l->frees = NULL;
    }
    slice text = err ? slice_of(err->message) : authorization;
    memcpy(l->heard, text.ptr, text.len);
}

static void wait_with(rig *r, listener *l) {
    *l = (listener){.waiter.done = on_done};
    oauth2_wait(r->source, &l->waiter);
    assert_string_equal(l->heard, "");
}

TEST(waiters_share_one_fetch_and_may_cancel) {
    rig r;
    rig_open(&r);
    assert_slice(oauth2_authorization(r.source), "");
    listener all[4];
    for (size_t i = 0; i < 3; i++)
        wait_with(&r, &all[i]);
    assert_slice(r.call->body[0], "grant_type=client_credentials&scope=x%20y");
    assert_true(
        slice_ends_with(r.call->header_lines, SLICE("Authorization: Basic YSUzQWI6aHVudGVyMg==\r\n")));
    oauth2_cancel(&all[1].waiter);
    respond(&r, 200, "{\"access_token\":\"a\\/b\",\"token_type\":\"bearer\"}");
    assert_string_equal(all[0].heard, "Bearer a/b");
    assert_string_equal(all[1].heard, "");
    assert_string_equal(all[2].heard, "Bearer a/b");

    wait_with(&r, &all[3]);
    loop_advance(r.loop, 0);
    assert_string_equal(all[3].heard, "Bearer a/b");
    assert_int_equal(r.fetches, 1);
    rig_close(&r);
}

TEST(a_token_is_renewed_early_and_used_until_it_expires) {
    rig r;
    listener l;
    rig_open(&r);
    wait_with(&r, &l);
    respond(&r, 200, "{\"access_token\":\"one\",\"expires_in\":\"100\"}");
    loop_advance(r.loop, 74000);
    assert_slice(oauth2_authorization(r.source), "Bearer one");
    assert_null(r.call);

    loop_advance(r.loop, 1000);
    assert_slice(oauth2_authorization(r.source), "Bearer one");
    respond(&r, 503, "");
    assert_slice(oauth2_authorization(r.source), "Bearer one");
    assert_null(r.call);
    loop_advance(r.loop, 1000);
    oauth2_authorization(r.source);
    respond(&r, 200, "{\"access_token\":\"two\",\"expires_in\":10}");
    assert_slice(oauth2_authorization(r.source), "Bearer two");
    loop_advance(r.loop, 10000);
    assert_slice(oauth2_authorization(r.source), "");
    rig_close(&r);
}

TEST(only_a_refusal_of_the_present_token_forgets_it) {
    rig r;
    listener l;
    rig_open(&r);
    wait_with(&r, &l);
    respond(&r, 200, "{\"access_token\":\"two\"}");
    oauth2_invalidate(r.source, SLICE("Bearer one"));
    assert_slice(oauth2_authorization(r.source), "Bearer two");
    oauth2_invalidate(r.source, SLICE("Bearer two"));
    assert_slice(oauth2_authorization(r.source), "");
    wait_with(&r, &l);
    assert_int_equal(r.fetches, 2);
    rig_close(&r);
}

TEST(a_failed_fetch_names_its_cause_and_no_secret) {
    static const struct {
        int status;
        const char *body, *cause;
    } cases[] = {
        {401, "{\"error\":\"invalid_client\",\"error_description\":\"hunter2\"}", "401 (invalid_client)"},
        {400, "{\"error\":\"hunter2\"}", "was 400"},
        {200, "<html>hunter2", "not a JSON object"},
        {200, "{\"access_token\":7}", "no access_token"},
        {200, "{\"access_token\":\"hunter2\\r\\nx: y\"}", "control character"},
        {200, "{\"access_token\":\"hunter2\",\"token_type\":\"mac\"}", "not Bearer"},
    };
    rig r;
    rig_open(&r);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        listener l;
        wait_with(&r, &l);
        respond(&r, cases[i].status, cases[i].body);
        assert_contains(l.heard, "cannot get an OAuth2 token from https://auth.test: ");
        assert_contains(l.heard, cases[i].cause);
        assert_null(strstr(l.heard, "hunter2"));
    }
    rig_close(&r);
}

TEST(a_waiter_may_free_the_source) {
    rig r;
    listener first, second;
    rig_open(&r);
    wait_with(&r, &first);
    wait_with(&r, &second);
    first.frees = &r.source;
    respond(&r, 200, "{\"access_token\":\"t\"}");
    assert_string_equal(first.heard, "Bearer t");
    assert_string_equal(second.heard, "");
    rig_close(&r);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(waiters_share_one_fetch_and_may_cancel),
        cmocka_unit_test(a_token_is_renewed_early_and_used_until_it_expires),
        cmocka_unit_test(only_a_refusal_of_the_present_token_forgets_it),
        cmocka_unit_test(a_failed_fetch_names_its_cause_and_no_secret),
        cmocka_unit_test(a_waiter_may_free_the_source),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
