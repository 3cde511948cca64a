# The fake fabric has the verbs library's name. A test that links it has it loaded already when
# Covey asks for that name; other programs find it through LD_LIBRARY_PATH.
file(GLOB fabric_tests RELATIVE ${CMAKE_CURRENT_LIST_DIR} ${CMAKE_CURRENT_LIST_DIR}/test_*)
list(TRANSFORM fabric_tests REPLACE "^test_(.*)\\.(c|py)$" "fabric.\\1")
if(NOT (COVEY_RDMA AND COVEY_HAVE_RDMA) OR NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  set_tests_properties(${fabric_tests} PROPERTIES DISABLED ON)
  foreach(name ${fabric_tests} helpers_fabric)
    if(TARGET ${name})
      set_target_properties(${name} PROPERTIES EXCLUDE_FROM_ALL ON)
    endif()
  endforeach()
  return()
endif()

file(GLOB emulator CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/emulator/*.c)
add_library(fake_fabric SHARED ${emulator})
set_target_properties(fake_fabric PROPERTIES OUTPUT_NAME ibverbs SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/fake_fabric)
target_include_directories(fake_fabric PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(fake_fabric PRIVATE Threads::Threads)
target_link_libraries(helpers_fabric PUBLIC helpers_api helpers_link fake_fabric)

add_library(counted_allocations INTERFACE)
target_link_options(counted_allocations INTERFACE
  LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=aligned_alloc,--wrap=posix_memalign)
target_link_libraries(fabric.rules PRIVATE counted_allocations)
target_link_options(fabric.rules PRIVATE LINKER:--wrap=uname)
target_link_options(fabric.booking PRIVATE
  LINKER:--wrap=cv_rdma_say,--wrap=cv_rdma_is_early,--wrap=cv_booking_bytes,--wrap=cv_booking_claim)
# They mostly wait.
set_tests_properties(fabric.booking fabric.waits PROPERTIES PROCESSORS 1)
