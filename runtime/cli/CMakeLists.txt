weir_module(cli PROGRAM_ONLY USES embed trial LINKS PkgConfig::YAML)

add_executable(weir main.c)
target_link_libraries(weir PRIVATE weir_cli)
set_target_properties(weir PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
