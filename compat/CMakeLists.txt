add_library(covey_mpi MODULE mpi_job.c mpi_data.c mpi_types.c)
set_target_properties(covey_mpi PROPERTIES C_VISIBILITY_PRESET hidden BUILD_RPATH_USE_ORIGIN ON
                                           INSTALL_RPATH ${COVEY_ORIGIN})
target_link_libraries(covey_mpi PRIVATE covey Threads::Threads)
