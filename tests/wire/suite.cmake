target_link_libraries(wire.recording PRIVATE helpers_fuzz)
target_compile_definitions(wire.recording PRIVATE FOLDER="${CMAKE_CURRENT_LIST_DIR}")
