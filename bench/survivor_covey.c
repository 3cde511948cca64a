/* Recovery on Covey's public API. */
#include "survivor.h"

#include <stdio.h>
#include <stdlib.h>

#include <covey.h>

/* As with MPI, the broken communicator is kept until the end. */
static covey_comm *world, *broken;

static void check(covey_status status)
{
    if (status == COVEY_OK)
        return;
    fprintf(stderr, "%s\n", covey_last_error());
    exit(EXIT_FAILURE);
}

void survivor_start(int *rank, int *size)
{
    check(covey_init(NULL, &world));
    *rank = covey_rank(world);
    *size = covey_size(world);
}

void survivor_finish(void)
{
    if (broken)
        check(covey_close(broken));
    check(covey_close(world));
}

const char *survivor_link(void)
{
    return covey_link_name(world, (covey_rank(world) + 1) % covey_size(world));
}

bool survivor_sum(double *value)
{
    return covey_allreduce(world, value, value, 1, COVEY_F64, COVEY_SUM, NULL) == COVEY_OK;
}

bool survivor_max(double *value)
{
    return covey_allreduce(world, value, value, 1, COVEY_F64, COVEY_MAX, NULL) == COVEY_OK;
}

void survivor_recover(void)
{
    broken = world;
    check(covey_recover(broken, &world));
}
