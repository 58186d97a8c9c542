#include <stdio.h>
#include <sys/stat.h>

#include "fixture.h"

#define NAME "019b76daa800-00112233445566778899aabbccddeeff"

static const char *path_of(const char *name) {
    static char path[256];
    snprintf(path, sizeof path, "%s/blobs/%s", fixture.data_dir.path, name);
    return path;
}

static const char *name_in(const char *reference) {
    return strrchr(reference, '/') + 1;
}

static bool exists(const char *name) {
    struct stat status;
    return stat(path_of(name), &status) == 0;
}

static void touch(const char *path) {
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fclose(file);
}

static void check_round_trip(void) {
    const slice samples[] = {SLICE("\x00\xff\r\n"), SLICE("")};
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        const char *reference = fixture_new_reference(1);
        assert_false(fixture_get(reference, 100));
        assert_int_equal(fixture.err.kind, ERROR_NOT_FOUND);
        assert_true(fixture_put(reference, samples[i]));
        assert_true(fixture_put(reference, samples[i]));
        assert_true(fixture_get(reference, samples[i].len));
        assert_true(slice_equal(buffer_slice(&fixture.bytes), samples[i]));
    }
    assert_true(fixture_put(fixture_new_reference(1), SLICE("12345")));
    assert_false(fixture_get(buffer_text(&fixture.reference), 4));
    assert_int_equal(fixture.err.kind, ERROR_TOO_LARGE);
}

TEST(a_directory_gives_back_what_was_put_within_the_limit) {
    check_round_trip();
}

TEST(memory_stands_in_for_a_directory) {
    fixture.context.memory = blob_memory_create(&fixture.err);
    check_round_trip();
    assert_false(exists(""));
}

TEST(memory_finds_a_blob_by_a_reference_that_was_signed_again) {
    fixture.context.memory = blob_memory_create(&fixture.err);
    fixture.store.kind = BLOB_S3;
    fixture.store.s3.presign = true;
    assert_true(fixture_put(fixture_new_reference(1), SLICE("x")));
    buffer again = {0};
    assert_true(blob_sign_again(&fixture.store, buffer_slice(&fixture.reference), HOUR_MS, &again));
    assert_string_not_equal(buffer_text(&again), buffer_text(&fixture.reference));
    assert_true(fixture_get(buffer_text(&again), 1));
    buffer_free(&again);
}

TEST(blobs_are_private_files_with_names_that_differ) {
    char first[128];
    snprintf(first, sizeof first, "%s", fixture_new_reference(1));
    assert_string_not_equal(first, fixture_new_reference(1));
    assert_true(fixture_put(first, SLICE("x")));
    struct stat status;
    assert_int_equal(stat(path_of(name_in(first)), &status), 0);
    assert_int_equal(status.st_mode & 0777, 0600);
    assert_int_equal(stat(path_of(""), &status), 0);
    assert_int_equal(status.st_mode & 0777, 0700);
}

TEST(a_directory_that_cannot_be_written_is_worth_another_try) {
    char path[128];
    snprintf(path, sizeof path, "%s/blobs", fixture.data_dir.path);
    touch(path);
    assert_false(fixture_put(fixture_new_reference(1), SLICE("x")));
    assert_int_equal(fixture.err.kind, ERROR_UNAVAILABLE);
    assert_contains(fixture.err.message, "store large: ");
    assert_contains(fixture.err.message, "is not a directory");
}

TEST(a_relative_directory_needs_a_data_directory_and_an_absolute_one_does_not) {
    fixture.context.data_dir = NULL;
    assert_false(fixture_put(fixture_new_reference(1), SLICE("x")));
    assert_contains(fixture.err.message, "no data directory");
    fixture.store.dir = slice_of(path_of(""));
    assert_true(fixture_put(fixture_new_reference(1), SLICE("x")));
}

static void never_called(blob_transfer *transfer, const error *err) {
    (void)transfer, (void)err;
    fail_msg("a cancelled transfer called back");
}

TEST(a_cancelled_transfer_lets_go_of_its_inputs) {
    for (int i = 0; i < 8; i++) {
        if (i == 6) fixture.context.memory = blob_memory_create(&fixture.err);
        buffer bytes = {0};
        buffer_printf(&bytes, "%0100000d", i);
        blob_transfer transfer = {&fixture.store, slice_of(fixture_new_reference(1)),
                                  .bytes = buffer_slice(&bytes), .done = never_called};
        assert_true(blob_put(&fixture.context, &transfer, &fixture.err));
        blob_cancel(&transfer);
        buffer_free(&bytes);
    }
    assert_true(fixture_put(fixture_new_reference(1), SLICE("x")));
}

/* ---- Another party's store, behind a scripted client ---- */

static int calls;
static http_response scripted;
static char seen[256];

static void answer(task *t) {
    http_call *call = CONTAINER_OF(t, http_call, running.task);
    call->done(call, &scripted, NULL);
}

static void start_scripted(http_client *client, http_call *call) {
    (void)client;
    calls++;
    snprintf(seen, sizeof seen, "%.*s %.*s", SLICE_ARG(call->url->text), SLICE_ARG(call->header_lines));
    call->running.task.run = answer;
    loop_defer(fixture.context.loop, &call->running.task);
}

static bool get_scripted(const char *reference, http_response response) {
    http_client *real = fixture.context.client, client = {start_scripted};
    fixture.context.client = &client;
    scripted = response;
    bool ok = fixture_get(reference, 100);
    fixture.context.client = real;
    return ok;
}

TEST(a_reference_outside_the_store_is_refused_with_no_request) {
    const char *outside[] = {
        "https://other.test/blobs/large/" NAME,
        "http://gw.test/blobs/large/" NAME,
        "https://gw.test:8443/blobs/large/" NAME,
        "https://gw.test/blobs/large/../" NAME,
        "https://gw.test/blobs/large/%2e%2e/" NAME,
        "https://gw.test/blobs/large/..%2f" NAME,
        "https://gw.test/blobs/larger/" NAME,
        "https://gw.test.other.test/blobs/large/" NAME,
        "https://gw.test@other.test/blobs/large/" NAME,
        "https://user@gw.test/blobs/large/" NAME,
        "https://gw.test/blobs/large/",
        "/blobs/large/" NAME,
        "",
    };
    calls = 0;
    for (blob_kind kind = BLOB_DIRECTORY; kind <= BLOB_FOREIGN; kind++) {
        fixture.store.kind = kind;
        for (size_t i = 0; i < COUNT_OF(outside); i++) {
            assert_false(get_scripted(outside[i], (http_response){200}));
            assert_int_equal(fixture.err.kind, ERROR_INVALID);
            assert_contains(fixture.err.message, "outside the store large");
        }
    }
    assert_int_equal(calls, 0);
}

TEST(a_directory_serves_only_files_that_weir_named) {
    assert_true(fixture_put("https://GW.test:443/blobs/large/" NAME, SLICE("x")));
    touch(path_of("notes.txt"));
    assert_true(fixture_get("https://gw.test/blobs/%6carge/" NAME "?x=1", 1));
    assert_false(fixture_get("https://gw.test/blobs/large/notes.txt", 1));
    assert_int_equal(fixture.err.kind, ERROR_NOT_FOUND);
    assert_false(fixture_put("https://gw.test/blobs/large/notes.txt", SLICE("x")));
}

TEST(another_partys_store_is_read_with_its_headers_and_never_written) {
    fixture.store.kind = BLOB_FOREIGN;
    fixture.store.headers = SLICE("authorization: Bearer t\r\n");
    assert_true(
        get_scripted("https://gw.test/blobs/large/a/b?sig=1", (http_response){200, .body = SLICE("x")}));
    assert_string_equal(seen, "https://gw.test/blobs/large/a/b?sig=1 authorization: Bearer t\r\n");
    assert_slice(buffer_slice(&fixture.bytes), "x");
    assert_false(blob_new_reference(&fixture.store, 1, &fixture.reference, &fixture.err));
    assert_false(fixture_put("https://gw.test/blobs/large/" NAME, SLICE("x")));
    assert_false(
        blob_tracking_name(&fixture.store, SLICE("https://gw.test/blobs/large/" NAME), &fixture.reference));
}

TEST(a_refusal_says_whether_another_try_may_work) {
    fixture.store.kind = BLOB_FOREIGN;
    const struct {
        int status;
        error_kind kind;
    } cases[] = {{302, ERROR_INVALID},   {206, ERROR_INVALID},     {403, ERROR_INVALID},
                 {404, ERROR_NOT_FOUND}, {429, ERROR_UNAVAILABLE}, {503, ERROR_UNAVAILABLE}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_false(
            get_scripted("https://gw.test/blobs/large/a?sig=secret", (http_response){cases[i].status}));
        assert_int_equal(fixture.err.kind, cases[i].kind);
    }
    assert_string_equal(fixture.err.message, "store large: gw.test answered 503: Service Unavailable");
}

TEST(a_request_path_leads_to_a_reference_only_under_the_stores_path) {
    buffer *out = &fixture.reference;
    assert_false(blob_reference_for_path(&fixture.store, SLICE("/blobs/larger/" NAME), out));
    assert_false(blob_reference_for_path(&fixture.store, SLICE("/blobs/large/../" NAME), out));
    assert_true(blob_reference_for_path(&fixture.store, SLICE("/blobs/large/" NAME), out));
    assert_slice(buffer_slice(out), "https://gw.test/blobs/large/" NAME);
}

/* ---- Sweeping ---- */

static bool named_at(void *when_ms, slice name, int64_t *out, error *err) {
    buffer tracked = {0};
    assert_true(blob_tracking_name(&fixture.store, buffer_slice(&fixture.reference), &tracked));
    assert_slice(name, buffer_text(&tracked));
    buffer_free(&tracked);
    *out = *(int64_t *)when_ms;
    return *out >= 0 || error_set(err, ERROR_UNAVAILABLE, "the queue is failing");
}

static bool sweep(int64_t now_ms, int64_t named_ms) {
    return blob_sweep(&fixture.store, fixture.data_dir.path, now_ms, named_at, &named_ms, &fixture.err);
}

TEST(a_blob_lives_for_its_ttl_after_it_was_made_and_after_it_was_last_named) {
    const int64_t made_ms = 10 * HOUR_MS;
    assert_true(sweep(made_ms, 0));
    assert_true(fixture_put(fixture_new_reference(made_ms), SLICE("x")));
    const char *name = name_in(buffer_text(&fixture.reference));
    assert_true(sweep(made_ms + HOUR_MS - 1, 0));
    assert_true(sweep(made_ms + 2 * HOUR_MS - 1, made_ms + HOUR_MS));
    assert_false(sweep(made_ms + 2 * HOUR_MS, -1));
    assert_true(exists(name));
    assert_true(sweep(made_ms + 2 * HOUR_MS, made_ms + HOUR_MS));
    assert_false(exists(name));
}

TEST(a_sweep_removes_what_an_interrupted_put_left_and_no_other_file) {
    const int64_t made_ms = 0x019b76daa800;
    assert_int_equal(mkdir(path_of(""), 0700), 0);
    touch(path_of(NAME ".part"));
    touch(path_of(NAME ".backup"));
    touch(path_of("notes.txt"));
    assert_true(sweep(made_ms + 1000, 0));
    assert_true(exists(NAME ".part"));
    assert_true(sweep(made_ms + 2 * HOUR_MS, 0));
    assert_false(exists(NAME ".part"));
    assert_true(exists(NAME ".backup") && exists("notes.txt"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_directory_gives_back_what_was_put_within_the_limit),
        FIXTURE_TEST(memory_stands_in_for_a_directory),
        FIXTURE_TEST(memory_finds_a_blob_by_a_reference_that_was_signed_again),
        FIXTURE_TEST(blobs_are_private_files_with_names_that_differ),
        FIXTURE_TEST(a_directory_that_cannot_be_written_is_worth_another_try),
        FIXTURE_TEST(a_relative_directory_needs_a_data_directory_and_an_absolute_one_does_not),
        FIXTURE_TEST(a_cancelled_transfer_lets_go_of_its_inputs),
        FIXTURE_TEST(a_reference_outside_the_store_is_refused_with_no_request),
        FIXTURE_TEST(a_directory_serves_only_files_that_weir_named),
        FIXTURE_TEST(another_partys_store_is_read_with_its_headers_and_never_written),
        FIXTURE_TEST(a_refusal_says_whether_another_try_may_work),
        FIXTURE_TEST(a_request_path_leads_to_a_reference_only_under_the_stores_path),
        FIXTURE_TEST(a_blob_lives_for_its_ttl_after_it_was_made_and_after_it_was_last_named),
        FIXTURE_TEST(a_sweep_removes_what_an_interrupted_put_left_and_no_other_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
