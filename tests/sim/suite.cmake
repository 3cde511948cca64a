# The library allocates through fake_memory.c, and the simulator past the part of it that fails.
if(TARGET helpers_sim)
  foreach(function malloc calloc realloc aligned_alloc)
    target_compile_definitions(helpers_sim PUBLIC ${function}=sim_${function})
    target_link_options(helpers_sim INTERFACE LINKER:--wrap=${function})
  endforeach()
  target_link_options(helpers_sim INTERFACE LINKER:--wrap=free)
  target_link_options(sim.recovery PRIVATE LINKER:--wrap=cv_quorum_reached)
endif()

function(pin_seed name scenario seed)
  add_test(NAME sim.${name} COMMAND sim.recovery)
  set_tests_properties(sim.${name} PROPERTIES LABELS sim TIMEOUT 600
                                              ENVIRONMENT "SIM_ONLY=${scenario};SIM_SEEDS=${seed}")
endfunction()

# A guest that is frozen in the last round of formation, and comes back after the job has formed.
pin_seed(late_guest freezes 22222)
# A rank that loses its quorum during a recovery, with no peer left whose heartbeats could wake it.
pin_seed(left_alone crowds 3226)
# A dial that was refused in a blackout, and is still under way when the next world has formed.
pin_seed(stale_refusal blackout 6187)
