#include "blob/s3.h"
#include "unit.h"

static blob_store store_at(const char *url, int64_t ttl_ms) {
    blob_store store = {SLICE("large"), BLOB_S3, .ttl_ms = ttl_ms,
                        .s3 = {SLICE("us-east-1"), SLICE("access"), SLICE("secret"), .presign = true}};
    error err;
    assert_true(url_parse(slice_of(url), &store.url, &err));
    return store;
}

TEST(a_reference_is_presigned_for_its_ttl_but_at_most_seven_days) {
    blob_store store = store_at("https://s3.test/bucket", 90000);
    buffer out = {0};
    error err;
    assert_true(blob_new_reference(&store, 0, &out, &err));
    assert_contains(buffer_text(&out), "&X-Amz-Expires=90&");
    store.ttl_ms = INT64_C(30) * 24 * 3600 * 1000;
    store.s3.session_token = SLICE("a+b");
    assert_true(blob_new_reference(&store, 0, &out, &err));
    assert_contains(buffer_text(&out), "&X-Amz-Expires=604800&X-Amz-Security-Token=a%2Bb&");
    buffer_free(&out);
    url_free(&store.url);
}

TEST(only_blobs_that_weir_named_are_signed_again) {
    blob_store store = store_at("https://s3.test/bucket", 90000);
    buffer plain = {0}, out = {0};
    error err;
    assert_false(blob_sign_again(&store, SLICE("https://s3.test/bucket/payroll.csv"), 0, &out));
    store.s3.presign = false;
    assert_true(blob_new_reference(&store, 0, &plain, &err));
    assert_null(strchr(buffer_text(&plain), '?'));
    assert_false(blob_sign_again(&store, buffer_slice(&plain), 0, &out));
    assert_int_equal(out.len, 0);
    buffer_free(&plain);
    url_free(&store.url);
}

static void assert_base(const char *endpoint, const char *bucket, bool virtual_host, const char *expected) {
    buffer out = {0};
    error err;
    if (blob_s3_base(slice_of(endpoint), slice_of(bucket), virtual_host, &out, &err))
        assert_string_equal(buffer_text(&out), expected);
    else
        assert_contains(err.message, expected);
    buffer_free(&out);
}

TEST(a_bucket_is_in_the_path_or_in_the_host) {
    assert_base("https://s3.test", "big", false, "https://s3.test/big");
    assert_base("http://s3.test:9000/s3/", "big", false, "http://s3.test:9000/s3/big");
    assert_base("https://s3.test:8443", "big", true, "https://big.s3.test:8443/");
    assert_base("http://127.0.0.1:9000", "big", true, "needs an endpoint with a name");
    assert_base("s3.test", "big", false, "must start with http");
    assert_base("https://s3.test?x=1", "big", false, "cannot have a user or a query");
    assert_base("https://s3.test", "a/b", false, "a bucket's name");
    assert_base("https://s3.test", "..", false, "a bucket's name");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_reference_is_presigned_for_its_ttl_but_at_most_seven_days),
        cmocka_unit_test(only_blobs_that_weir_named_are_signed_again),
        cmocka_unit_test(a_bucket_is_in_the_path_or_in_the_host),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
