# These mostly wait for timers, so four run at once. The large job has the machine to itself.
set_tests_properties(network.failover network.paths network.topologies PROPERTIES PROCESSORS 1 COST 25)
set_tests_properties(network.scale PROPERTIES RUN_SERIAL ON)
