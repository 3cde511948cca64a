/* Recovery on MPI's user-level failure mitigation (ULFM): revoke, then shrink. */
#include "survivor.h"

#include <stdio.h>
#include <stdlib.h>

#include <mpi.h>
#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

static MPI_Comm world;

void survivor_start(int *rank, int *size)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    world = MPI_COMM_WORLD;
    MPI_Comm_rank(world, rank);
    MPI_Comm_size(world, size);
}

void survivor_finish(void)
{
    MPI_Finalize();
}

const char *survivor_link(void)
{
    return "unknown";
}

bool survivor_sum(double *value)
{
    return MPI_Allreduce(MPI_IN_PLACE, value, 1, MPI_DOUBLE, MPI_SUM, world) == MPI_SUCCESS;
}

bool survivor_max(double *value)
{
    return MPI_Allreduce(MPI_IN_PLACE, value, 1, MPI_DOUBLE, MPI_MAX, world) == MPI_SUCCESS;
}

void survivor_recover(void)
{
    MPI_Comm next;
    MPIX_Comm_revoke(world);
    if (MPIX_Comm_shrink(world, &next) != MPI_SUCCESS) {
        fprintf(stderr, "MPIX_Comm_shrink failed\n");
        exit(EXIT_FAILURE);
    }
    world = next;
}
