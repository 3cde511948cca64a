# The same loop is linked with MPI by contenders.py, which must use the same optimisation level.
add_executable(bench_loop loop.c trial.c adapter_covey.c)
add_executable(bench_shaped shaped.c)
add_executable(bench_paths paths.c adapter_covey.c)
add_executable(bench_recovery recovery.c survivor_covey.c)
add_executable(bench_resize resize.c)
add_executable(bench_floor floor.c adapter_covey.c)
pkg_check_modules(GNUTLS REQUIRED IMPORTED_TARGET gnutls)
target_link_libraries(bench_floor PRIVATE PkgConfig::GNUTLS)
set(programs bench_floor bench_loop bench_shaped bench_paths bench_recovery bench_resize)
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  add_executable(bench_delay delay.c)
  list(APPEND programs bench_delay)
endif()
foreach(program ${programs})
  set_target_properties(${program} PROPERTIES BUILD_RPATH_USE_ORIGIN ON
                                              RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
  target_link_libraries(${program} PRIVATE covey m)
endforeach()

# Its device is the tests' double.
set(doubles ${PROJECT_SOURCE_DIR}/tests/gpu/doubles)
add_executable(bench_staged staged.c ${doubles}/fake_gpu.c ${doubles}/fake_seats.c
                            ${doubles}/fake_adapter.c)
set_target_properties(bench_staged PROPERTIES BUILD_RPATH_USE_ORIGIN ON
                                              RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
target_include_directories(bench_staged PRIVATE ${PROJECT_SOURCE_DIR}/tests
                                                ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(bench_staged PRIVATE covey Threads::Threads)
