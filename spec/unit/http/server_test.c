#include "world.h"

#define GET "GET / HTTP/1.1\r\n\r\n"

static void assert_ends_with(const char *text, const char *end) {
    assert_true(strlen(text) >= strlen(end));
    assert_string_equal(text + strlen(text) - strlen(end), end);
}

/* Sends it on a new connection, and expects an error and then an orderly close. */
static void expect_refusal(world *w, slice request, const char *status, const char *cause) {
    peer *p = peer_connect(w);
    peer_send_bytes(w, p, request);
    const char *answer = peer_receive(w, p);
    assert_contains(answer, status);
    assert_contains(answer, "Connection: close\r\n");
    assert_contains(answer, "\r\n\r\n{\"error\":\"");
    assert_contains(answer, cause);
    peer_expect_end(w, p);
}

WORLD_TEST(a_request_reaches_the_owner_with_lowered_names_and_trimmed_values) {
    peer *p = peer_connect(w);
    peer_send(
        w, p,
        "\r\nPOST /a%%20b?x=1&y HTTP/1.1\r\nCE-Id:  A b \t\r\nEmpty:\r\nContent-Length: 5\r\n\r\nhello");
    const char *answer = peer_receive(w, p);
    assert_contains(answer, "HTTP/1.1 200 OK\r\nDate: ");
    assert_contains(answer, "x-request: POST /a%20b [x=1&y]\r\nx-saw-ce-id: [A b]\r\nx-saw-empty: []\r\n");
    assert_ends_with(answer, "\r\nContent-Length: 5\r\n\r\nhello");
    assert_int_equal(w->limits.buffered_bytes, 0);
}

WORLD_TEST(a_whole_url_as_the_target_gives_its_path) {
    peer *p = peer_connect(w);
    peer_send(w, p, "GET http://example.test/a?b HTTP/1.1\r\n\r\nGET http://example.test HTTP/1.1\r\n\r\n");
    assert_contains(peer_receive(w, p), "x-request: GET /a [b]");
    assert_contains(peer_receive(w, p), "x-request: GET / []");
}

WORLD_TEST(a_chunked_body_sent_byte_by_byte_is_joined_and_its_trailers_ignored) {
    peer *p = peer_connect(w);
    slice request = SLICE("POST / HTTP/1.1\r\nTransfer-Encoding: Chunked\r\n\r\n"
                          "3;note=x\r\nabc\r\n2\r\nde\r\n0\r\nce-id: late\r\n\r\n");
    for (; request.len; request = slice_skip(request, 1)) {
        peer_send_bytes(w, p, slice_take(request, 1));
        world_settle(w);
    }
    const char *answer = peer_receive(w, p);
    assert_ends_with(answer, "\r\n\r\nabcde");
    assert_null(strstr(answer, "late"));
}

WORLD_TEST(bodies_larger_than_the_socket_takes_go_both_ways_intact) {
    peer *p = peer_connect(w);
    const size_t sizes[] = {8 << 20, 20000, 300000, 6 << 20};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        buffer body = {0};
        peer_send(w, p, "PUT /big HTTP/1.1\r\nContent-Length: %zu\r\n\r\n", sizes[i]);
        peer_send_bytes(w, p, add_noise(&body, sizes[i]));
        assert_contains(peer_receive(w, p), "x-request: PUT /big");
        assert_true(slice_ends_with(buffer_slice(&p->message), buffer_slice(&body)));
        buffer_free(&body);
    }
}

WORLD_TEST(pipelined_requests_are_handled_one_at_a_time_and_answered_in_order) {
    peer *p = peer_connect(w);
    buffer requests = {0};
    buffer_add_text(&requests, "GET /hold HTTP/1.1\r\n\r\n");
    for (int i = 1000; i < 1600; i++)
        buffer_printf(&requests, "POST / HTTP/1.1\r\nContent-Length: 4\r\n\r\n%d", i);
    peer_send_bytes(w, p, buffer_slice(&requests));
    await(w, w->held_count == 1);
    world_settle(w);
    assert_int_equal(w->requests, 1);

    world_answer_held(w);
    assert_contains(peer_receive(w, p), "202 Accepted");
    for (int i = 1000; i < 1600; i++) {
        buffer_clear(&requests);
        buffer_printf(&requests, "\r\n\r\n%d", i);
        assert_ends_with(peer_receive(w, p), buffer_text(&requests));
    }
    buffer_free(&requests);
}

WORLD_TEST(expect_continue_is_answered_before_the_body) {
    peer *p = peer_connect(w);
    peer_send(w, p, "POST / HTTP/1.1\r\nExpect: 100-Continue\r\nContent-Length: 2\r\n\r\n");
    assert_string_equal(peer_receive(w, p), "HTTP/1.1 100 Continue\r\n\r\n");
    peer_send(w, p, "ok");
    assert_ends_with(peer_receive(w, p), "\r\n\r\nok");
}

WORLD_TEST(an_answer_at_the_head_comes_instead_of_continue) {
    expect_refusal(w, SLICE("POST /private HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n"),
                   "HTTP/1.1 401", "say \\\"please\\\"\"}");
    assert_int_equal(w->requests, 0);
}

WORLD_TEST(a_small_body_that_was_refused_at_its_head_is_skipped) {
    peer *p = peer_connect(w);
    peer_send(w, p, "POST /private HTTP/1.1\r\nContent-Length: 18\r\n\r\n");
    assert_contains(peer_receive(w, p), "WWW-Authenticate: Bearer");
    peer_send(w, p, GET "GET /next HTTP/1.1\r\n\r\n");
    assert_contains(peer_receive(w, p), "x-request: GET /next");
    assert_int_equal(w->requests, 1);
}

WORLD_TEST(an_answer_to_head_has_a_length_and_no_body) {
    peer *p = peer_connect(w);
    peer_send(w, p, "HEAD / HTTP/1.1\r\nContent-Length: 3\r\nConnection: close\r\n\r\nabc");
    assert_contains(peer_receive_head(w, p), "\nContent-Length: 3\r\n");
    peer_expect_end(w, p);
}

WORLD_TEST(http_1_0_closes_unless_it_asks_to_be_kept) {
    peer *p = peer_connect(w);
    peer_send(w, p, "GET / HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n");
    assert_contains(peer_receive(w, p), "Connection: keep-alive\r\n");
    peer_send(w, p, "GET / HTTP/1.0\r\n\r\n");
    assert_contains(peer_receive(w, p), "Connection: close\r\n");
    peer_expect_end(w, p);
}

WORLD_TEST(an_offer_to_upgrade_is_ignored) {
    peer *p = peer_connect(w);
    const char *offer = "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\n";
    peer_send(w, p, "POST / HTTP/1.1\r\n%sContent-Length: 2\r\n\r\nhiGET / HTTP/1.1\r\n%s\r\n" GET, offer,
              offer);
    assert_ends_with(peer_receive(w, p), "\r\n\r\nhi");
    assert_contains(peer_receive(w, p), "200 OK");
    assert_contains(peer_receive(w, p), "200 OK");
}

WORLD_TEST(a_peer_that_has_stopped_sending_still_gets_its_answers) {
    peer *p = peer_connect(w);
    peer_send(w, p, "GET /hold HTTP/1.1\r\n\r\n" GET);
    shutdown(p->fd, SHUT_WR);
    await(w, w->held_count == 1);
    world_settle(w);
    world_answer_held(w);
    assert_contains(peer_receive(w, p), "202 Accepted");
    assert_contains(peer_receive(w, p), "200 OK");
    peer_expect_end(w, p);
}

WORLD_TEST(a_request_that_is_cut_short_gets_400) {
    peer *p = peer_connect(w);
    peer_send(w, p, "POST / HTTP/1.1\r\nContent-Length: 9\r\n\r\nabc");
    shutdown(p->fd, SHUT_WR);
    assert_contains(peer_receive(w, p), "ended in the middle");
    assert_int_equal(w->requests, 0);
}

WORLD_TEST(an_exchange_outlives_its_peer_and_its_server) {
    for (size_t i = 1; i <= 2; i++) {
        peer_send(w, peer_connect(w), "POST /hold HTTP/1.1\r\nContent-Length: 4\r\n\r\nkept");
        await(w, w->held_count == i);
    }
    peer_reset(&w->peers[0]);
    world_settle(w);
    assert_slice(w->held[0]->body, "kept");
    world_answer_held(w);

    http_server_close(w->server);
    w->server = NULL;
    peer_expect_end(w, &w->peers[1]);
    assert_slice(w->held[0]->body, "kept");
}

static const char *send_gzip(world *w, peer *p, slice packed) {
    peer_send(w, p, "POST / HTTP/1.1\r\nContent-Encoding: GZip\r\nContent-Length: %zu\r\n\r\n", packed.len);
    peer_send_bytes(w, p, packed);
    return peer_receive(w, p);
}

WORLD_TEST(gzip_is_undone_up_to_the_body_limit) {
    w->limits.body = 100000;
    buffer plain = {0}, packed = {0};
    peer *p = peer_connect(w);
    slice body = add_noise(&plain, 100000);
    add_gzip(&packed, slice_take(body, 7));
    add_gzip(&packed, slice_skip(body, 7));
    assert_ends_with(send_gzip(w, p, buffer_slice(&packed)), buffer_text(&plain));

    assert_contains(send_gzip(w, peer_connect(w), slice_take(buffer_slice(&packed), 200)), "not valid gzip");
    add_gzip(&packed, SLICE("!"));
    assert_contains(send_gzip(w, p, buffer_slice(&packed)), "HTTP/1.1 413");
    buffer_free(&plain);
    buffer_free(&packed);
}

WORLD_TEST(what_is_malformed_or_not_understood_gets_a_4xx_that_names_the_cause) {
    static const char *const cases[][3] = {
        {"hello there\r\n\r\n", " 400 ", "method"},
        {"GET / HTTP/1.1\r\nbad name: x\r\n\r\n", " 400 ", "header"},
        {"GET / HTTP/1.1\r\na: b\rc\r\n\r\n", " 400 ", "malformed HTTP"},
        {"GET / HTTP/1.1\r\n: x\r\n\r\n", " 400 ", "header"},
        {"GET / HTTP/2.0\r\n\r\n", " 400 ", "only HTTP/1.1"},
        {"OPTIONS / RTSP/1.0\r\n\r\n", " 400 ", "only HTTP/1.1"},
        {"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", " 400 ", "HTTP/2"},
        {"\x16\x03\x01\x02", " 400 ", "this is TLS"},
        {"POST / HTTP/1.1\r\nContent-Length: -1\r\n\r\n", " 400 ", "Content-Length"},
        {"POST / HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n", " 400 ", "Content-Length"},
        {"POST / HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", " 400 ",
         "Content-Length"},
        {"POST / HTTP/1.1\r\nTransfer-Encoding: gzip, chunked\r\n\r\n", " 400 ", "Transfer-Encoding"},
        {"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n", " 400 ", "chunk size"},
        {"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nabc0\r\n\r\n", " 400 ", "malformed HTTP"},
        {"POST / HTTP/1.1\r\nContent-Encoding: br\r\nContent-Length: 1\r\n\r\na", " 415 ", "gzip"},
        {"POST / HTTP/1.1\r\nExpect: a miracle\r\n\r\n", " 417 ", "100-continue"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_refusal(w, slice_of(cases[i][0]), cases[i][1], cases[i][2]);
    assert_int_equal(w->requests, 0);
    assert_int_equal(w->refusals, COUNT_OF(cases));
}

WORLD_TEST(a_body_over_the_limit_gets_413_even_if_the_peer_sends_it_all_first) {
    w->limits.body = 4;
    peer *p = peer_connect(w);
    peer_send(w, p, "POST / HTTP/1.1\r\nContent-Length: 4\r\n\r\nfits");
    assert_contains(peer_receive(w, p), "200 OK");
    expect_refusal(w, SLICE("POST / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 5\r\n\r\n"), " 413 ",
                   "limit");
    expect_refusal(w, SLICE("POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n2\r\nde"),
                   " 413 ", "limit");

    buffer request = {0};
    buffer_printf(&request, "POST / HTTP/1.1\r\nContent-Length: %d\r\n\r\n", 8 << 20);
    add_noise(&request, 8 << 20);
    expect_refusal(w, buffer_slice(&request), " 413 ", "the body is over the limit");
    buffer_free(&request);
}

WORLD_TEST(headers_and_trailers_are_bounded) {
    w->limits.headers = 50;
    peer *p = peer_connect(w);
    peer_send(w, p, "GET / HTTP/1.1\r\nx: %027d\r\n\r\n", 0);
    assert_contains(peer_receive(w, p), "200 OK");
    peer_send(w, p, "GET / HTTP/1.1\r\nx: %028d\r\n\r\n", 0);
    assert_contains(peer_receive(w, p), "HTTP/1.1 431");

    p = peer_connect(w);
    peer_send(w, p, "PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nx: %0100d", 0);
    assert_contains(peer_receive(w, p), "trailers are over the limit");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        world_test(a_request_reaches_the_owner_with_lowered_names_and_trimmed_values),
        world_test(a_whole_url_as_the_target_gives_its_path),
        world_test(a_chunked_body_sent_byte_by_byte_is_joined_and_its_trailers_ignored),
        world_test(bodies_larger_than_the_socket_takes_go_both_ways_intact),
        world_test(pipelined_requests_are_handled_one_at_a_time_and_answered_in_order),
        world_test(expect_continue_is_answered_before_the_body),
        world_test(an_answer_at_the_head_comes_instead_of_continue),
        world_test(a_small_body_that_was_refused_at_its_head_is_skipped),
        world_test(an_answer_to_head_has_a_length_and_no_body),
        world_test(http_1_0_closes_unless_it_asks_to_be_kept),
        world_test(an_offer_to_upgrade_is_ignored),
        world_test(a_peer_that_has_stopped_sending_still_gets_its_answers),
        world_test(a_request_that_is_cut_short_gets_400),
        world_test(an_exchange_outlives_its_peer_and_its_server),
        world_test(gzip_is_undone_up_to_the_body_limit),
        world_test(what_is_malformed_or_not_understood_gets_a_4xx_that_names_the_cause),
        world_test(a_body_over_the_limit_gets_413_even_if_the_peer_sends_it_all_first),
        world_test(headers_and_trailers_are_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
