# libweir.so (weir::weir) and libweir.a (weir::static).
#
# Both come from whole.o, into which the library's folders are partially linked. With link-time optimisation,
# that step is the only one that optimises, and the program and the tests link its result too.

get_property(modules GLOBAL PROPERTY WEIR_LIBRARY_MODULES)
list(TRANSFORM modules REPLACE ".+" "weir_\\0_objects" OUTPUT_VARIABLE object_targets)
list(TRANSFORM object_targets REPLACE ".+" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE objects)

separate_arguments(link_partially NATIVE_COMMAND "${CMAKE_C_FLAGS} ${CMAKE_C_FLAGS_${build_type}}")
list(FILTER link_partially EXCLUDE REGEX "^-fsanitize|coverage$") # These would add their run-time libraries.
list(PREPEND link_partially ${CMAKE_C_COMPILER} -r -nostdlib)
if(WEIR_USES_LTO)
  set(optimise -fPIC -flto=auto -flinker-output=nolto-rel)
endif()

set(WEIR_WHOLE_OBJECT ${PROJECT_BINARY_DIR}/runtime/whole.o)
add_custom_command(OUTPUT ${WEIR_WHOLE_OBJECT}
  COMMAND ${link_partially} ${optimise} -o ${WEIR_WHOLE_OBJECT} ${objects}
  DEPENDS ${object_targets} ${objects}
  COMMENT "Linking the library's folders into one object"
  COMMAND_EXPAND_LISTS VERBATIM)
add_library(weir_whole STATIC ${WEIR_WHOLE_OBJECT})
target_link_libraries(weir_whole INTERFACE ${object_targets})
set_target_properties(weir_whole PROPERTIES LINKER_LANGUAGE C ARCHIVE_OUTPUT_DIRECTORY runtime)

# The folders link archives that are built here, which go into libweir.a, and the system's libraries, which
# whoever uses libweir.a must link too.
get_property(links GLOBAL PROPERTY WEIR_LIBRARY_LINKS)
set(archives "")
set(WEIR_SYSTEM_LIBRARIES "")
foreach(link IN LISTS links)
  if(link MATCHES "^PkgConfig::(.+)")
    list(APPEND WEIR_SYSTEM_LIBRARIES ${${CMAKE_MATCH_1}_LDFLAGS})
  elseif(link STREQUAL "Threads::Threads")
    list(APPEND WEIR_SYSTEM_LIBRARIES -pthread)
  elseif(TARGET ${link})
    list(APPEND archives $<TARGET_FILE:${link}>)
  else()
    list(APPEND WEIR_SYSTEM_LIBRARIES -l${link})
  endif()
endforeach()
list(REMOVE_DUPLICATES WEIR_SYSTEM_LIBRARIES)

# Every name but weir.h's becomes local, so that none clashes with a host's. Section groups go, because a
# linker that kept the host's copy of one would leave these local names pointing at nothing.
set(sealed ${PROJECT_BINARY_DIR}/runtime/weir.o)
add_custom_command(OUTPUT ${sealed}
  COMMAND ${link_partially} -o ${sealed} ${WEIR_WHOLE_OBJECT} ${archives}
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden --wildcard --keep-global-symbol=weir_* --remove-section=.group ${sealed}
  DEPENDS weir_whole ${WEIR_WHOLE_OBJECT} ${archives}
  COMMENT "Hiding the library's own names"
  VERBATIM)
add_library(weir_static STATIC ${sealed})
target_link_libraries(weir_static INTERFACE ${WEIR_SYSTEM_LIBRARIES})
set_target_properties(weir_static PROPERTIES EXPORT_NAME static)

set(exports ${CMAKE_CURRENT_LIST_DIR}/exports.map)
add_library(weir_shared SHARED ${WEIR_WHOLE_OBJECT})
target_link_libraries(weir_shared PRIVATE weir_whole)
target_link_options(weir_shared PRIVATE LINKER:--version-script=${exports} LINKER:--as-needed)
if(NOT WEIR_SANITIZE AND NOT WEIR_FUZZ)
  target_link_options(weir_shared PRIVATE LINKER:--no-undefined)
endif()
# The soname changes only if weir.h breaks its promise.
set_target_properties(weir_shared PROPERTIES
  EXPORT_NAME weir VERSION ${PROJECT_VERSION} SOVERSION 0 LINK_DEPENDS ${exports})

foreach(library weir_shared weir_static)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME weir LINKER_LANGUAGE C)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/runtime/include>)
endforeach()
add_library(weir::weir ALIAS weir_shared)
add_library(weir::static ALIAS weir_static)
