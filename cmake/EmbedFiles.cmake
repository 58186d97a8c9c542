# weir_embed_files(OUTPUT_VARIABLE SYMBOL name BASE folder FILES paths...)
#
# Generates a C source that defines `const embedded_file name[]` (see base/embedded.h), with each
# file under its path relative to BASE, and puts the source's path in OUTPUT_VARIABLE.
if(NOT CMAKE_SCRIPT_MODE_FILE)
  function(weir_embed_files output_variable)
    cmake_parse_arguments(ARG "" "SYMBOL;BASE" "FILES" ${ARGN})
    set(output ${CMAKE_CURRENT_BINARY_DIR}/${ARG_SYMBOL}.c)
    add_custom_command(OUTPUT ${output}
      COMMAND ${CMAKE_COMMAND} -DOUTPUT=${output} -DSYMBOL=${ARG_SYMBOL} -DBASE=${ARG_BASE}
              "-DFILES=${ARG_FILES}" -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
      DEPENDS ${ARG_FILES} ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
      COMMENT "Embedding ${ARG_SYMBOL}"
      VERBATIM)
    set(${output_variable} ${output} PARENT_SCOPE)
  endfunction()
  return()
endif()

# The build runs this same file as a script to write the source.
set(source "#include \"base/embedded.h\"\n\nconst embedded_file ${SYMBOL}[] = {\n")
list(SORT FILES)
foreach(file IN LISTS FILES)
  file(RELATIVE_PATH path ${BASE} ${file})
  file(SIZE ${file} size)
  file(READ ${file} hex HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
  string(APPEND source "    {\"${path}\", {\"${escaped}\", ${size}}},\n")
endforeach()
file(WRITE ${OUTPUT} "${source}    {0},\n};\n")
