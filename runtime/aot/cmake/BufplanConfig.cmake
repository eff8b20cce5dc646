# bufplan_add_model(NAME MODEL file [TARGET triple] [CPU cpu] [OPTIONS option...])
#
# Compiles a model whenever it has changed, into a static library NAME with the header NAME.h. The OPTIONS are those
# of bufplan-compile. Set BUFPLAN_COMPILE if that is not on the PATH.

find_program(BUFPLAN_COMPILE bufplan-compile REQUIRED)

function(bufplan_add_model name)
  cmake_parse_arguments(PARSE_ARGV 1 given "" "MODEL;TARGET;CPU" "OPTIONS")
  if(NOT DEFINED given_MODEL OR DEFINED given_UNPARSED_ARGUMENTS OR given_KEYWORDS_MISSING_VALUES MATCHES "TARGET|CPU")
    message(FATAL_ERROR "bufplan_add_model takes NAME MODEL file [TARGET triple] [CPU cpu] [OPTIONS option...]")
  endif()
  if(CMAKE_CROSSCOMPILING AND NOT DEFINED given_TARGET)
    message(FATAL_ERROR "bufplan_add_model(${name}) needs a TARGET, or its code would be for the machine that builds it")
  endif()
  if(DEFINED given_TARGET)
    list(APPEND given_OPTIONS "--target=${given_TARGET}")
  endif()
  if(DEFINED given_CPU)
    list(APPEND given_OPTIONS "--cpu=${given_CPU}")
  endif()

  get_filename_component(model "${given_MODEL}" ABSOLUTE)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/bufplan/${name}")
  add_custom_command(
    OUTPUT "${folder}/${name}.o" "${folder}/${name}.h"
    COMMAND "${BUFPLAN_COMPILE}" "${model}" --name ${name} --out-dir "${folder}" ${given_OPTIONS}
    DEPENDS "${model}" "${BUFPLAN_COMPILE}"
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    VERBATIM)
  add_library(${name} STATIC "${folder}/${name}.o")
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE C)
  target_include_directories(${name} INTERFACE "${folder}")
  target_link_libraries(${name} INTERFACE m)
endfunction()
