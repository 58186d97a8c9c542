#include "outbox/lineage.h"
#include "unit.h"

TEST(a_growing_family_is_counted_exactly_amid_a_million_others) {
    error err;
    lineage *l = lineage_create(&err);
    for (uint64_t i = 1; i <= 10000; i++) {
        assert_int_equal(lineage_count(l, 7), i);
        for (uint64_t other = 0; other < 100; other++)
            assert_int_equal(lineage_count(l, i * 100 + other), 1);
    }
    lineage_free(l);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_growing_family_is_counted_exactly_amid_a_million_others)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
