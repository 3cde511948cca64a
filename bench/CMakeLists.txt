# The same loop is linked with MPI by contenders.py, which must use the same optimisation level.
add_executable(bench_loop loop.c trial.c adapter_covey.c)
add_executable(bench_shaped shaped.c)
add_executable(bench_paths paths.c adapter_covey.c)
set(programs bench_loop bench_shaped bench_paths)
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  add_executable(bench_delay delay.c)
  list(APPEND programs bench_delay)
endif()
foreach(program ${programs})
  set_target_properties(${program} PROPERTIES BUILD_RPATH_USE_ORIGIN ON
                                              RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
  target_link_libraries(${program} PRIVATE covey m)
endforeach()
