# Power loss is simulated beneath SQLite, so this test is in C and shares the queue's unit test helpers.
add_executable(crash_power_loss power_loss_test.c)
target_link_libraries(crash_power_loss PRIVATE queue_testing)
add_dependencies(queue_tests crash_power_loss)
add_test(NAME crash_power_loss COMMAND crash_power_loss)
set_tests_properties(crash_power_loss PROPERTIES LABELS "crash;queue;power_loss" TIMEOUT 300)

# sync_spec.lua preloads this, ahead of any sanitizer's runtime.
add_library(failing_sync MODULE failing_sync.c)
target_link_libraries(failing_sync PRIVATE weir_flags)
target_compile_options(failing_sync PRIVATE -fno-sanitize=all)
target_link_options(failing_sync PRIVATE -fno-sanitize=all)
