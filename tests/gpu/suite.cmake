# The doubles are shared libraries with the real ones' names. A test that is linked with them has
# them loaded already, so they are what the adapter finds. Each has a folder of its own, or the
# other tests would find them on their search path too.
set(doubles ${CMAKE_CURRENT_LIST_DIR}/doubles)
function(add_double name)
  add_library(${name} SHARED ${ARGN})
  target_include_directories(${name} PRIVATE ${doubles}/../.. ${PROJECT_SOURCE_DIR}/include
                                             ${PROJECT_SOURCE_DIR}/src)
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY
                                           ${PROJECT_BINARY_DIR}/tests/doubles/${name})
endfunction()

add_double(fake_gpu ${doubles}/fake_gpu.c ${doubles}/fake_seats.c ${doubles}/fake_adapter.c)
target_link_libraries(fake_gpu PRIVATE Threads::Threads)
target_link_libraries(helpers_gpu PUBLIC helpers_coll fake_gpu ${CMAKE_DL_LIBS})
target_sources(helpers_gpu PRIVATE reduce/values.c)

if(COVEY_HAS_CUDA AND COVEY_NCCL_HEADERS)
  add_double(fake_cuda ${doubles}/fake_cuda.c)
  add_double(fake_nccl ${doubles}/fake_nccl.c)
  set_target_properties(fake_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
  set_target_properties(fake_nccl PROPERTIES OUTPUT_NAME nccl SOVERSION 2)
  target_include_directories(fake_cuda SYSTEM PUBLIC ${COVEY_CUDA_HEADERS} ${COVEY_NCCL_HEADERS})
  target_link_libraries(fake_cuda PUBLIC fake_gpu)
  target_link_libraries(fake_nccl PUBLIC fake_cuda)
  target_link_libraries(gpu.cuda PRIVATE fake_nccl)
  target_link_options(gpu.cuda PRIVATE LINKER:--no-as-needed)
  target_compile_definitions(gpu.cuda PRIVATE HAS_DOUBLES)
endif()
if(COVEY_HAS_CUDA)
  set_property(TEST gpu.kernels APPEND PROPERTY ENVIRONMENT TEST_NVCC=${COVEY_NVCC})
endif()

if(TARGET fake_fabric)
  target_link_libraries(gpu.direct PRIVATE helpers_fabric)
else()
  set_tests_properties(gpu.direct PROPERTIES DISABLED ON)
  set_target_properties(gpu.direct PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
