# The library allocates through fake_memory.c, and the simulator past the part of it that fails.
if(TARGET helpers_sim)
  foreach(function malloc calloc realloc aligned_alloc)
    target_compile_definitions(helpers_sim PUBLIC ${function}=sim_${function})
    target_link_options(helpers_sim INTERFACE LINKER:--wrap=${function})
  endforeach()
  target_link_options(helpers_sim INTERFACE LINKER:--wrap=free)
  target_link_options(sim.recovery PRIVATE LINKER:--wrap=cv_quorum_reached)
endif()

# A guest that is frozen in the last round of formation, and comes back after the job has formed.
add_test(NAME sim.late_guest COMMAND sim.recovery)
set_tests_properties(sim.late_guest PROPERTIES LABELS sim TIMEOUT 600
                                               ENVIRONMENT "SIM_ONLY=freezes;SIM_SEEDS=22222")
