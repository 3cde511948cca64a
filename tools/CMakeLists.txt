pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_executable(covey_tool ${sources})
set_target_properties(covey_tool PROPERTIES OUTPUT_NAME covey BUILD_RPATH_USE_ORIGIN ON)
target_include_directories(covey_tool PRIVATE .)
target_link_libraries(covey_tool PRIVATE covey PkgConfig::JANSSON Threads::Threads m)
target_link_options(covey_tool PRIVATE LINKER:--allow-shlib-undefined)
