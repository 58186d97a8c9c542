# weir_module(NAME [USES folders...] [LINKS libraries...] [GENERATED sources...] [WITHOUT subfolder]
#             [PROGRAM_ONLY])
#
# Makes the current folder a target, weir_NAME. USES names the folders it may include, beside
# those that they use. PROGRAM_ONLY keeps it out of libweir.
function(weir_module name)
  cmake_parse_arguments(ARG "PROGRAM_ONLY" "WITHOUT" "USES;LINKS;GENERATED" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
  list(FILTER sources EXCLUDE REGEX "/main\\.c$")
  if(ARG_WITHOUT)
    list(FILTER sources EXCLUDE REGEX "/${name}/${ARG_WITHOUT}/[^/]*$")
  endif()
  list(TRANSFORM ARG_USES PREPEND weir_ OUTPUT_VARIABLE used)
  list(TRANSFORM used APPEND _objects OUTPUT_VARIABLE used_objects)

  add_library(weir_${name}_objects OBJECT ${sources} ${ARG_GENERATED})
  target_link_libraries(weir_${name}_objects PUBLIC weir_flags ${used_objects} ${ARG_LINKS})

  if(WEIR_USES_LTO AND NOT ARG_PROGRAM_ONLY)
    # These objects hold only bytecode. Libraries.cmake turns it into machine code, once for all programs.
    target_compile_options(weir_${name}_objects PRIVATE -flto)
    add_library(weir_${name} INTERFACE)
    target_link_libraries(weir_${name} INTERFACE weir_whole)
  else()
    add_library(weir_${name} STATIC)
    target_link_libraries(weir_${name} PUBLIC weir_${name}_objects ${used})
  endif()

  set_property(GLOBAL PROPERTY WEIR_USES_${name} ${ARG_USES})
  set_property(GLOBAL APPEND PROPERTY WEIR_MODULES ${name})
  if(NOT ARG_PROGRAM_ONLY)
    set_property(GLOBAL APPEND PROPERTY WEIR_LIBRARY_MODULES ${name})
    set_property(GLOBAL APPEND PROPERTY WEIR_LIBRARY_LINKS ${ARG_LINKS})
  endif()
endfunction()
