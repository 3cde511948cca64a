/* The timing loop's calls, on Covey's public API. */
#include "adapter.h"

#include <stdio.h>
#include <stdlib.h>

#include <covey.h>

static covey_comm *world;

static void check(covey_status status)
{
    if (status == COVEY_OK)
        return;
    fprintf(stderr, "%s\n", covey_last_error());
    exit(EXIT_FAILURE);
}

void adapter_start(int *rank, int *size)
{
    check(covey_init(NULL, &world));
    *rank = covey_rank(world);
    *size = covey_size(world);
}

void adapter_finish(void)
{
    check(covey_close(world));
}

const char *adapter_link(void)
{
    return covey_link_name(world, (covey_rank(world) + 1) % covey_size(world));
}

void adapter_barrier(void)
{
    check(covey_barrier(world, NULL));
}

void adapter_sum(const float *send, float *recv, size_t count)
{
    check(covey_allreduce(world, send, recv, count, COVEY_F32, COVEY_SUM, NULL));
}

double adapter_max(double mine)
{
    double most;
    check(covey_allreduce(world, &mine, &most, 1, COVEY_F64, COVEY_MAX, NULL));
    return most;
}

void adapter_send(const float *data, size_t count, int peer)
{
    check(covey_send(world, data, count * sizeof *data, peer, 0, NULL));
}

void adapter_recv(float *data, size_t count, int peer)
{
    check(covey_recv(world, data, count * sizeof *data, peer, 0, NULL, NULL));
}
