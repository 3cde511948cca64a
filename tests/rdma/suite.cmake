set(emulated rdma.shapes rdma.faults rdma.economy rdma.coordinator)
if(NOT TARGET fake_fabric)
  set_tests_properties(rdma.soft_roce ${emulated} PROPERTIES DISABLED ON)
  set_target_properties(${emulated} PROPERTIES EXCLUDE_FROM_ALL ON)
  return()
endif()
target_link_libraries(rdma.shapes PRIVATE helpers_fabric)
target_link_libraries(rdma.faults PRIVATE helpers_fabric)
target_link_libraries(rdma.coordinator PRIVATE helpers_fabric)
target_link_options(rdma.coordinator PRIVATE LINKER:--wrap=cv_tcp_create)
set_tests_properties(rdma.coordinator rdma.faults PROPERTIES PROCESSORS 1 COST 50) # they mostly wait
target_link_libraries(rdma.economy PRIVATE helpers_fabric counted_allocations)

# These run under QEMU, on the real libibverbs. That takes longest, so it starts first.
set_tests_properties(rdma.soft_roce PROPERTIES COST 100)
add_executable(guest_conformance ${CMAKE_CURRENT_LIST_DIR}/guest/conformance.c)
target_link_libraries(guest_conformance PRIVATE helpers_link)
add_executable(guest_rank ${CMAKE_CURRENT_LIST_DIR}/guest/rank.c)
target_link_libraries(guest_rank PRIVATE covey)
