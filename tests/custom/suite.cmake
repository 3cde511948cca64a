add_library(socket_link OBJECT ${PROJECT_SOURCE_DIR}/examples/link/socket_link.c)
target_include_directories(socket_link PUBLIC ${PROJECT_SOURCE_DIR}/include
                                              ${PROJECT_SOURCE_DIR}/examples/link)
target_link_libraries(custom.conformance PRIVATE socket_link helpers_link ${CMAKE_DL_LIBS})
target_link_libraries(custom.jobs PRIVATE socket_link helpers_api)
