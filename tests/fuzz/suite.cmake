# prepare.sh sets COVEY_FUZZ in a build of its own, by clang. Other builds only compile the targets,
# so that they keep up with the library.
option(COVEY_FUZZ "Link the fuzz targets with libFuzzer" OFF)

file(GLOB fuzz_targets CONFIGURE_DEPENDS fuzz/fuzz_*.c)
file(GLOB fuzz_helpers CONFIGURE_DEPENDS fuzz/*.c)
list(REMOVE_ITEM fuzz_helpers ${fuzz_targets})
if(NOT TARGET fake_fabric)
  list(FILTER fuzz_targets EXCLUDE REGEX "/fuzz_rdma\\.c$")
endif()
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

# These replace the clock and the random bytes, so no other target may link them.
file(GLOB fuzz_meddling CONFIGURE_DEPENDS fuzz/meddling/*.c)
add_library(fuzz_meddling OBJECT ${fuzz_meddling})
target_link_libraries(fuzz_meddling PUBLIC helpers_fuzz)

file(GLOB fuzz_handshakes CONFIGURE_DEPENDS fuzz/handshakes/*.c)
target_sources(fuzz_handshakes PRIVATE ${fuzz_handshakes})
target_link_libraries(fuzz_handshakes PRIVATE fuzz_meddling)
target_link_options(fuzz_handshakes PRIVATE
  LINKER:--wrap=cv_local_listen,--wrap=cv_local_connect,--wrap=cv_local_send)
if(TARGET fuzz_rdma)
  target_link_libraries(fuzz_rdma PRIVATE fuzz_meddling fake_fabric)
endif()

# FUZZ_SECONDS decides how long it takes, and each run has a deadline.
set_tests_properties(fuzz.targets PROPERTIES TIMEOUT 86400)
