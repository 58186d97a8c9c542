weir_module(cli PROGRAM_ONLY USES filter http LINKS PkgConfig::YAML)

add_executable(weir_program main.c)
target_link_libraries(weir_program PRIVATE weir_cli)
set_target_properties(weir_program PROPERTIES OUTPUT_NAME weir RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
