/* Slices, buffers and arenas. */
#include "unit.h"

#include <stdlib.h>

#include "base/arena.h"
#include "base/random.h"

TEST(a_slice_is_cut_at_each_separator) {
    slice rest = SLICE("a,,b");
    assert_slice(slice_cut(&rest, ','), "a");
    assert_slice(slice_cut(&rest, ','), "");
    assert_slice(slice_cut(&rest, ','), "b");
    assert_int_equal(rest.len, 0);
}

TEST(a_null_slice_is_an_empty_one) {
    slice none = {0};
    assert_true(slice_equal(none, SLICE("")));
    assert_int_equal(slice_compare(none, none), 0);
    assert_int_equal(slice_trim(slice_skip(none, 3)).len, 0);
    assert_int_equal(slice_cut(&none, ',').len, 0);
    char *copy = slice_dup(none);
    assert_string_equal(copy, "");
    free(copy);
}

TEST(slices_compare_by_their_bytes) {
    assert_true(slice_compare(SLICE("a"), SLICE("a\0")) < 0);
    assert_true(slice_compare(SLICE("\xff"), SLICE("ab")) > 0);
    assert_true(slice_starts_with_nocase(SLICE("Content-Type"), SLICE("cONTENT-")));
    assert_false(slice_equal_nocase(SLICE("[@"), SLICE("{`")));
    assert_false(slice_ends_with(SLICE("son"), SLICE("json")));
    assert_slice(slice_trim(SLICE("\r\n a b\t")), "a b");
}

TEST(only_plain_digits_within_64_bits_are_a_number) {
    uint64_t value;
    assert_true(slice_to_u64(SLICE("18446744073709551615"), &value));
    assert_int_equal(value, UINT64_MAX);
    const char *wrong[] = {"", "18446744073709551616", "99999999999999999999", "-1", "+1", " 1", "1.0"};
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_false(slice_to_u64(slice_of(wrong[i]), &value));
}

TEST(a_buffer_takes_text_at_every_fill_level) {
    buffer b = {0};
    assert_string_equal(buffer_text(&b), "");
    for (size_t i = 1; i <= 300; i++) {
        buffer_printf(&b, "%c", 'x');
        assert_int_equal(strlen(buffer_text(&b)), i);
    }
    buffer_clear(&b);
    buffer_add_u64(&b, 0);
    buffer_add_u64(&b, UINT64_MAX);
    assert_string_equal(buffer_text(&b), "018446744073709551615");
    buffer_free(&b);
}

TEST(a_buffer_remembers_a_failure_until_it_is_cleared) {
    buffer b = {0};
    buffer_add_text(&b, "before");
    assert_null(buffer_reserve(&b, SIZE_MAX - 2));
    buffer_add_text(&b, "after");
    assert_true(b.failed);
    assert_string_equal(buffer_text(&b), "");
    buffer_clear(&b);
    assert_false(b.failed);
    buffer_free(&b);
}

TEST(an_array_keeps_its_items_as_it_grows) {
    size_t *items = NULL, capacity = 0;
    for (size_t i = 0; i < 100; i++) {
        assert_true(array_reserve(&items, &capacity, i + 1, sizeof *items));
        items[i] = i;
    }
    for (size_t i = 0; i < 100; i++)
        assert_int_equal(items[i], i);
    free(items);
}

TEST(an_arenas_allocations_are_aligned_and_never_overlap) {
    arena a = {0};
    uint64_t seed = 1;
    for (int round = 0; round < 8; round++) {
        slice taken[200];
        for (size_t i = 0; i < COUNT_OF(taken); i++) {
            size_t size = random_next(&seed) % (i % 50 == 49 ? 400000 : 300);
            char *memory = arena_alloc(&a, size);
            assert_non_null(memory);
            assert_int_equal((uintptr_t)memory % ARENA_ALIGNMENT, 0);
            taken[i] = (slice){memset(memory, (int)(i % 128), size), size};
        }
        for (size_t i = 0; i < COUNT_OF(taken); i++) {
            slice s = taken[i];
            if (s.len) assert_true(s.ptr[0] == (char)(i % 128) && memcmp(s.ptr, s.ptr + 1, s.len - 1) == 0);
        }
        arena_reset(&a);
        assert_in_range(a.held, 0, 256 * 1024);
    }
    arena_free(&a);
}

TEST(an_arena_uses_its_block_again_and_zeroes_arrays) {
    arena a = {0};
    slice copy = arena_copy(&a, SLICE("text"));
    assert_string_equal(copy.ptr, "text");
    arena_reset(&a);
    const char *zeroes = arena_array(&a, 4, 1);
    assert_ptr_equal(zeroes, copy.ptr);
    assert_memory_equal(zeroes, "\0\0\0", 4);
    arena_free(&a);
}

TEST(an_arena_refuses_sizes_that_overflow) {
    arena a = {0};
    assert_null(arena_alloc(&a, SIZE_MAX));
    assert_null(arena_array(&a, SIZE_MAX / 2 + 2, 2));
    arena_free(&a);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_slice_is_cut_at_each_separator),
        cmocka_unit_test(a_null_slice_is_an_empty_one),
        cmocka_unit_test(slices_compare_by_their_bytes),
        cmocka_unit_test(only_plain_digits_within_64_bits_are_a_number),
        cmocka_unit_test(a_buffer_takes_text_at_every_fill_level),
        cmocka_unit_test(a_buffer_remembers_a_failure_until_it_is_cleared),
        cmocka_unit_test(an_array_keeps_its_items_as_it_grows),
        cmocka_unit_test(an_arenas_allocations_are_aligned_and_never_overlap),
        cmocka_unit_test(an_arena_uses_its_block_again_and_zeroes_arrays),
        cmocka_unit_test(an_arena_refuses_sizes_that_overflow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
