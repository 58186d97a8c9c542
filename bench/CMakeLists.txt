# The peer of scenarios/jetstream.lua, which builds it.
add_executable(bare_nats EXCLUDE_FROM_ALL peer/bare_nats.c)
target_include_directories(bare_nats SYSTEM PRIVATE ${NATS_INCLUDE_DIRS})
target_compile_definitions(bare_nats PRIVATE _GNU_SOURCE)
target_link_libraries(bare_nats PRIVATE ${NATS_LINK_LIBRARIES} Threads::Threads)
