#include <stdio.h>

#include "http/reader_pool.h"
#include "unit.h"

/* A reader that has taken the head of a request, and made room for its body. */
static http_reader *expecting(reader_pool *pool, size_t length) {
    http_reader *reader = reader_pool_take(pool, &(reader_options){.max_head = 1000, .max_body = SIZE_MAX});
    size_t room;
    char *space = reader_pool_space(pool, reader, &room);
    reader_fill(reader,
                (size_t)snprintf(space, room, "PUT /a HTTP/1.1\r\nContent-Length: %zu\r\n\r\n", length));
    error err;
    assert_int_equal(reader_parse(reader, &err), READER_HEAD);
    assert_int_equal(reader_parse(reader, &err), READER_MORE);
    assert_non_null(reader_pool_space(pool, reader, &room));
    assert_true(room >= length);
    assert_slice(reader->message.target, "/a");
    return reader;
}

TEST(memory_is_reused_within_a_bound_and_given_up_when_idle) {
    virtual_clock clock = {0};
    error err;
    reader_pool pool = {.loop = loop_create_virtual(&clock, &err)};
    const size_t lengths[] = {100, 100000, 5 << 20};
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        http_reader *reader = expecting(&pool, lengths[i]);
        const char *memory = reader->input.ptr;
        reader_pool_give(&pool, reader);
        loop_advance(pool.loop, 900);
        reader = expecting(&pool, lengths[i]);
        assert_ptr_equal(reader->input.ptr, memory);
        reader_pool_give(&pool, reader);
    }

    http_reader *many[40];
    for (size_t i = 0; i < COUNT_OF(many); i++)
        many[i] = expecting(&pool, i % 2 ? 200000 : 3 << 20);
    for (size_t i = 0; i < COUNT_OF(many); i++)
        reader_pool_give(&pool, many[i]);
    assert_in_range(pool.kept_bytes, 10 << 20, 20 << 20);

    loop_advance(pool.loop, 2000);
    assert_int_equal(pool.kept_bytes, 0);
    assert_int_equal(loop_next_timer_ms(pool.loop), -1);
    loop_close(pool.loop);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(memory_is_reused_within_a_bound_and_given_up_when_idle),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
