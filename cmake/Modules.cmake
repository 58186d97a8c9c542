# weir_module(NAME [USES folders...] [LINKS libraries...] [GENERATED sources...] [PROGRAM_ONLY])
#
# Makes the current folder a target, weir_NAME. USES names the folders it may include, beside
# those that they use. PROGRAM_ONLY keeps it out of libweir.
function(weir_module name)
  cmake_parse_arguments(ARG "PROGRAM_ONLY" "" "USES;LINKS;GENERATED" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
  list(FILTER sources EXCLUDE REGEX "/main\\.c$")
  list(TRANSFORM ARG_USES PREPEND weir_ OUTPUT_VARIABLE used)

  add_library(weir_${name}_objects OBJECT ${sources} ${ARG_GENERATED})
  target_link_libraries(weir_${name}_objects PUBLIC weir_flags ${used} ${ARG_LINKS})
  add_library(weir_${name} STATIC)
  target_link_libraries(weir_${name} PUBLIC weir_${name}_objects)

  set_property(GLOBAL PROPERTY WEIR_USES_${name} ${ARG_USES})
  set_property(GLOBAL APPEND PROPERTY WEIR_MODULES ${name})
  if(NOT ARG_PROGRAM_ONLY)
    set_property(GLOBAL APPEND PROPERTY WEIR_LIBRARY_MODULES ${name})
  endif()
endfunction()
