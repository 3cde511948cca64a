target_link_libraries(engine.relay PRIVATE helpers_coll)
# Shows each rank a made-up path, and watches its pipeline.
target_link_libraries(engine.window PRIVATE helpers_coll)
target_link_options(engine.window PRIVATE
  LINKER:--wrap=cv_bytes_under_way LINKER:--wrap=cv_pipeline_advance_slices)
