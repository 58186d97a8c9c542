#include "embed/processors.h"

#include <sched.h>

#include "unit.h"

TEST(the_tightest_quota_of_a_cgroup_and_its_parents_counts_rounded_up) {
    unit_folder root = unit_folder_make();
    unit_folder_write(&root, "pods/cpu.max", "250000 100000\n");
    unit_folder_write(&root, "pods/a/cpu.max", "max 100000\n");
    unit_folder_write(&root, "pods/b/cpu.max", "10000 100000\n");
    assert_int_equal(processors_in_quota("0::/pods/a\n", root.path), 3);
    assert_int_equal(processors_in_quota("0::/pods/b\n", root.path), 1);
    assert_int_equal(processors_in_quota("0::/\n", root.path), SIZE_MAX);

    /* Inside a container, the root is the container's own group. */
    unit_folder_write(&root, "cpu.max", "400000 100000\n");
    assert_int_equal(processors_in_quota("0::/not/visible\n", root.path), 4);
    unit_folder_remove(root.path);
}

TEST(version_1_cgroups_count_too) {
    unit_folder root = unit_folder_make();
    unit_folder_write(&root, "cpu/cpu.cfs_quota_us", "-1\n");
    unit_folder_write(&root, "cpu/cpu.cfs_period_us", "100000\n");
    unit_folder_write(&root, "cpu/a/cpu.cfs_quota_us", "200000\n");
    unit_folder_write(&root, "cpu/a/cpu.cfs_period_us", "100000\n");
    assert_int_equal(processors_in_quota("5:cpuset:/a\n4:cpu,cpuacct:/a\n", root.path), 2);
    assert_int_equal(processors_in_quota("5:cpuset:/a\n4:cpu,cpuacct:/\n", root.path), SIZE_MAX);
    unit_folder_remove(root.path);
}

TEST(affinity_limits_the_count) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    assert_int_equal(processors_usable(), 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_tightest_quota_of_a_cgroup_and_its_parents_counts_rounded_up),
        cmocka_unit_test(version_1_cgroups_count_too),
        cmocka_unit_test(affinity_limits_the_count),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
