# Sets `llhttp` to a target: the system's library where there is one, or else one built from the C sources
# that Debian 12 ships in node-llhttp.

pkg_check_modules(LLHTTP QUIET IMPORTED_TARGET libllhttp>=8.1)
if(LLHTTP_FOUND)
  set(llhttp PkgConfig::LLHTTP)
  return()
endif()

find_path(LLHTTP_SOURCE_DIR llhttp.c PATHS /usr/share /usr/local/share PATH_SUFFIXES llhttp)
find_path(LLHTTP_HEADER_DIR llhttp.h PATHS /usr/share/include /usr/local/share/include PATH_SUFFIXES llhttp)
if(NOT LLHTTP_SOURCE_DIR OR NOT LLHTTP_HEADER_DIR)
  message(FATAL_ERROR "llhttp is missing. Install libllhttp-dev, or node-llhttp on Debian 12.")
endif()

set(llhttp weir_llhttp)
add_library(weir_llhttp STATIC
  ${LLHTTP_SOURCE_DIR}/api.c ${LLHTTP_SOURCE_DIR}/http.c ${LLHTTP_SOURCE_DIR}/llhttp.c)
target_include_directories(weir_llhttp SYSTEM PUBLIC ${LLHTTP_HEADER_DIR})
# Without strict mode, version 8 takes spaces in header names, a bare CR and unterminated chunks.
target_compile_definitions(weir_llhttp PUBLIC LLHTTP_STRICT_MODE=1)
target_compile_options(weir_llhttp PRIVATE -w)
