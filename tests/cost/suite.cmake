target_link_libraries(cost.allreduce PRIVATE helpers_api)
target_link_options(cost.allreduce PRIVATE LINKER:--wrap=cv_cond_wait_until
                                           LINKER:--wrap=cv_kernels_best)
# Symbols are bound at the start, so that no call is counted with the loader's work.
target_link_options(cost.allreduce PRIVATE LINKER:-z,now)
if(CMAKE_BUILD_TYPE STREQUAL "RelWithDebInfo" AND CMAKE_C_FLAGS STREQUAL "" AND NOT COVEY_PORTABLE)
  target_compile_definitions(cost.allreduce PRIVATE USUAL_OPTIONS)
endif()
