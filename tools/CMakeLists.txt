pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
if(APPLE)
  list(FILTER sources EXCLUDE REGEX "_linux\\.c$")
else()
  list(FILTER sources EXCLUDE REGEX "_macos\\.c$")
endif()
add_library(tool_objects OBJECT ${sources})
target_include_directories(tool_objects PRIVATE .)
target_link_libraries(tool_objects PUBLIC covey PkgConfig::JANSSON Threads::Threads m)

add_executable(covey_tool)
target_link_libraries(covey_tool PRIVATE tool_objects)
set_target_properties(covey_tool PROPERTIES OUTPUT_NAME covey BUILD_RPATH_USE_ORIGIN ON)

if(COVEY_TESTS)
  add_executable(covey_spoiled ${PROJECT_SOURCE_DIR}/tests/tools/doubles/spoiler.c)
  target_link_libraries(covey_spoiled PRIVATE tool_objects ${CMAKE_DL_LIBS})
  set_target_properties(covey_spoiled PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
endif()
