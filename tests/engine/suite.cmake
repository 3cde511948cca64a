target_link_libraries(engine.relay PRIVATE helpers_coll)
