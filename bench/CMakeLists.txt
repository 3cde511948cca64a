# The same loop is linked with MPI by contenders.py, which must use the same optimisation level.
add_executable(bench_loop loop.c trial.c adapter_covey.c)
set_target_properties(bench_loop PROPERTIES BUILD_RPATH_USE_ORIGIN ON
                                            RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
target_link_libraries(bench_loop PRIVATE covey)

add_executable(bench_overtake overtake.c)
set_target_properties(bench_overtake PROPERTIES BUILD_RPATH_USE_ORIGIN ON
                                                RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
target_link_libraries(bench_overtake PRIVATE covey)
