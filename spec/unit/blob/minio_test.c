/* S3 against a real server: `minio` on the PATH, or $WEIR_MINIO. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "blob/s3.h"
#include "fixture.h"

#define ACCESS_KEY "weir-test"
#define SECRET_KEY "weir/test+secret"

enum { NOT_INSTALLED = 127, STARTUP_TRIES = 1200, STARTUP_PAUSE_US = 50000 };

static struct {
    pid_t pid;
    int port;
    unit_folder directory;
    bool ready, missing;
} minio;

static int free_port(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t len = sizeof address;
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(bind(fd, (struct sockaddr *)&address, len), 0);
    assert_int_equal(getsockname(fd, (struct sockaddr *)&address, &len), 0);
    close(fd);
    return ntohs(address.sin_port);
}

static void become_minio(void) {
    const char *program = getenv("WEIR_MINIO");
    char address[32];
    snprintf(address, sizeof address, "127.0.0.1:%d", minio.port);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setenv("MINIO_ROOT_USER", ACCESS_KEY, 1);
    setenv("MINIO_ROOT_PASSWORD", SECRET_KEY, 1);
    setenv("MINIO_DOMAIN", "s3.test", 1);
    setenv("MINIO_UPDATE", "off", 1);
    setenv("MINIO_BROWSER", "off", 1);
    setenv("HOME", minio.directory.path, 1);
    char data[128];
    snprintf(data, sizeof data, "%s/data", minio.directory.path);
    dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);
    execlp(program ? program : "minio", "minio", "server", "--quiet", "--address", address, data,
           (char *)NULL);
    _exit(NOT_INSTALLED);
}

static int start_minio(void **state) {
    (void)state;
    minio.directory = unit_folder_make();
    minio.port = free_port();
    minio.pid = fork();
    assert_true(minio.pid >= 0);
    if (minio.pid == 0) become_minio();
    return 0;
}

static int stop_minio(void **state) {
    (void)state;
    if (minio.pid > 0) {
        kill(minio.pid, SIGKILL);
        waitpid(minio.pid, NULL, 0);
    }
    unit_folder_remove(minio.directory.path);
    return 0;
}

static void on_answer(http_call *call, const http_response *response, const error *err) {
    (void)err;
    *(int *)call->context = response ? response->status : 0;
    buffer_clear(&fixture.bytes);
    if (response) buffer_add(&fixture.bytes, response->body);
    uv_stop(&fixture.uv);
}

/* A GET is anonymous; a PUT is signed. Returns the status. */
static int request(const char *method, const char *text, slice body) {
    http_url url;
    assert_true(url_parse(slice_of(text), &url, &fixture.err));
    buffer target = {0}, lines = {0};
    if (strcmp(method, "PUT") == 0)
        s3_sign(&fixture.store, &(s3_request){SLICE("PUT"), &url, .body = body}, clock_now_ms(NULL), &target,
                &lines);
    int status = 0;
    http_call call = {.method = slice_of(method),
                      .url = &url,
                      .target = buffer_slice(&target),
                      .header_lines = buffer_slice(&lines),
                      .body = &body,
                      .body_count = 1,
                      .timeout_ms = 30000,
                      .max_body = 32 << 20,
                      .done = on_answer,
                      .context = &status};
    http_call_start(fixture.context.client, &call);
    uv_run(&fixture.uv, UV_RUN_DEFAULT);
    buffer_free(&target);
    buffer_free(&lines);
    url_free(&url);
    return status;
}

static void use_bucket(const char *bucket, bool virtual_host) {
    char endpoint[64];
    snprintf(endpoint, sizeof endpoint, "http://s3.test:%d", minio.port);
    buffer base = {0};
    assert_true(blob_s3_base(slice_of(endpoint), slice_of(bucket), virtual_host, &base, &fixture.err));
    fixture_set_url(buffer_text(&base));
    buffer_free(&base);
}

static void use_minio(void) {
    fixture.store =
        (blob_store){SLICE("large"), BLOB_S3, fixture.store.url, 30 * 24 * (int64_t)HOUR_MS,
                     .s3 = {SLICE("us-east-1"), SLICE(ACCESS_KEY), SLICE(SECRET_KEY), .presign = true}};
    use_bucket("claims", false);
    char bucket[64];
    snprintf(bucket, sizeof bucket, "%.*s", SLICE_ARG(fixture.store.url.plain));
    for (int i = 0; i < STARTUP_TRIES && minio.pid > 0 && !minio.ready; i++) {
        int status;
        if (waitpid(minio.pid, &status, WNOHANG) == minio.pid) {
            minio.pid = 0;
            minio.missing = WIFEXITED(status) && WEXITSTATUS(status) == NOT_INSTALLED;
        } else if (request("PUT", bucket, (slice){0}) == 200) {
            minio.ready = true;
        } else {
            usleep(STARTUP_PAUSE_US);
        }
    }
    if (minio.missing) unit_skip_without("minio on the PATH, or $WEIR_MINIO");
    assert_true(minio.ready);
}

static const char *put_new(slice bytes, int64_t age_ms) {
    const char *reference = fixture_new_reference(clock_now_ms(NULL) - age_ms);
    if (!fixture_put(reference, bytes)) fail_msg("%s", fixture.err.message);
    return reference;
}

TEST(a_presigned_reference_needs_no_keys_in_either_style) {
    use_minio();
    for (int virtual_host = 0; virtual_host < 2; virtual_host++) {
        use_bucket("claims", virtual_host);
        const char *reference = put_new(SLICE("payload"), 0);
        assert_int_equal(request("GET", reference, (slice){0}), 200);
        assert_slice(buffer_slice(&fixture.bytes), "payload");
        assert_true(fixture_get(reference, 7));
        assert_slice(buffer_slice(&fixture.bytes), "payload");
    }
}

TEST(sixteen_megabytes_come_back_identical_and_not_past_the_limit) {
    use_minio();
    enum { SIZE = 16 << 20 };
    char *bytes = malloc(SIZE);
    assert_non_null(bytes);
    for (size_t i = 0; i < SIZE; i++)
        bytes[i] = (char)(i * 31 + (i >> 12));
    const char *reference = put_new((slice){bytes, SIZE}, 0);
    assert_true(fixture_get(reference, SIZE));
    assert_true(slice_equal(buffer_slice(&fixture.bytes), (slice){bytes, SIZE}));
    free(bytes);
    assert_false(fixture_get(reference, SIZE - 1));
    assert_int_equal(fixture.err.kind, ERROR_TOO_LARGE);
}

TEST(a_reference_that_ran_out_still_loads_and_works_once_signed_again) {
    use_minio();
    fixture.store.ttl_ms = HOUR_MS;
    const char *reference = put_new(SLICE(""), 2 * HOUR_MS);
    assert_int_equal(request("GET", reference, (slice){0}), 403);
    assert_true(fixture_get(reference, 0));
    buffer again = {0};
    assert_true(blob_sign_again(&fixture.store, slice_of(reference), clock_now_ms(NULL), &again));
    assert_int_equal(request("GET", buffer_text(&again), (slice){0}), 200);
    buffer_free(&again);
}

TEST(a_plain_reference_needs_keys) {
    use_minio();
    fixture.store.s3.presign = false;
    const char *reference = put_new(SLICE("payload"), 0);
    assert_int_equal(request("GET", reference, (slice){0}), 403);
    assert_true(fixture_get(reference, 7));
}

TEST(an_object_that_someone_else_named_can_be_loaded) {
    use_minio();
    buffer *reference = &fixture.reference;
    buffer_printf(reference, "%.*s/scans/K\u00f6ln (1)+%%25=.pdf", SLICE_ARG(fixture.store.url.plain));
    assert_int_equal(request("PUT", buffer_text(reference), SLICE("scan")), 200);
    assert_true(fixture_get(buffer_text(reference), 4));
    assert_slice(buffer_slice(&fixture.bytes), "scan");
}

TEST(errors_name_the_cause_that_s3_gave) {
    use_minio();
    assert_false(fixture_get(fixture_new_reference(0), 1));
    assert_int_equal(fixture.err.kind, ERROR_NOT_FOUND);
    assert_contains(fixture.err.message, "NoSuchKey");

    use_bucket("absent", false);
    assert_false(fixture_put(fixture_new_reference(0), SLICE("x")));
    assert_contains(fixture.err.message, "NoSuchBucket");

    use_bucket("claims", false);
    fixture.store.s3.secret_key = SLICE("not the secret");
    assert_false(fixture_put(fixture_new_reference(0), SLICE("x")));
    assert_int_equal(fixture.err.kind, ERROR_INVALID);
    assert_contains(fixture.err.message, "answered 403: SignatureDoesNotMatch");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_presigned_reference_needs_no_keys_in_either_style),
        FIXTURE_TEST(sixteen_megabytes_come_back_identical_and_not_past_the_limit),
        FIXTURE_TEST(a_reference_that_ran_out_still_loads_and_works_once_signed_again),
        FIXTURE_TEST(a_plain_reference_needs_keys),
        FIXTURE_TEST(an_object_that_someone_else_named_can_be_loaded),
        FIXTURE_TEST(errors_name_the_cause_that_s3_gave),
    };
    return cmocka_run_group_tests(tests, start_minio, stop_minio);
}
