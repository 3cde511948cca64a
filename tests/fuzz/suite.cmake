# prepare.sh sets COVEY_FUZZ in a build of its own, by clang. Other builds only compile the targets,
# so that they keep up with the library.
option(COVEY_FUZZ "Link the fuzz targets with libFuzzer" OFF)

file(GLOB fuzz_targets CONFIGURE_DEPENDS fuzz/fuzz_*.c)
file(GLOB fuzz_helpers CONFIGURE_DEPENDS fuzz/*.c)
list(REMOVE_ITEM fuzz_helpers ${fuzz_targets})
add_library(helpers_fuzz STATIC ${fuzz_helpers})
target_link_libraries(helpers_fuzz PUBLIC test_base)

add_custom_target(fuzzers)
foreach(source ${fuzz_targets})
  get_filename_component(name ${source} NAME_WE)
  if(COVEY_FUZZ)
    add_executable(${name} ${source})
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${name} OBJECT ${source})
  endif()
  target_link_libraries(${name} PRIVATE helpers_fuzz)
  add_dependencies(fuzzers ${name})
endforeach()
target_sources(fuzz_host_file PRIVATE ../tools/run/host_file.c ../tools/run/hosts.c)
target_include_directories(fuzz_host_file PRIVATE ../tools)

# FUZZ_SECONDS decides how long it takes, and each run has a deadline.
set_tests_properties(fuzz.targets PROPERTIES TIMEOUT 86400)
