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

void *adapter_alloc(size_t bytes)
{
    void *data;
    check(covey_alloc(world, bytes, &data));
    return data;
}

void adapter_free(void *data)
{
    check(covey_free(world, data));
}

void adapter_barrier(void)
{
    check(covey_barrier(world, NULL));
}

static covey_status collective(const exchange *call)
{
    static const covey_dtype types[] = {[F32] = COVEY_F32, [F16] = COVEY_F16, [BF16] = COVEY_BF16};
    void *send = call->send, *recv = call->recv;
    const size_t count = call->count, *counts = call->parts.counts, *offsets = call->parts.offsets;
    switch (call->op) {
    case ALLREDUCE:
        return covey_allreduce(world, send, recv, count, types[call->type], COVEY_SUM, NULL);
    case BROADCAST:
        return covey_broadcast(world, call->rank == ROOT ? send : recv, count, COVEY_F32, ROOT,
                               NULL);
    case REDUCE:
        return covey_reduce(world, send, recv, count, COVEY_F32, COVEY_SUM, ROOT, NULL);
    case SCAN:
        return covey_scan(world, send, recv, count, COVEY_F32, COVEY_SUM, NULL);
    case EXSCAN:
        return covey_exscan(world, send, recv, count, COVEY_F32, COVEY_SUM, NULL);
    case ALLGATHER:
        return covey_allgather(world, send, recv, count, COVEY_F32, NULL);
    case REDUCE_SCATTER:
        return covey_reduce_scatter(world, send, recv, count, COVEY_F32, COVEY_SUM, NULL);
    case ALLTOALL:
        return covey_alltoall(world, send, recv, count, COVEY_F32, NULL);
    case GATHER:
        return covey_gather(world, send, recv, count, COVEY_F32, ROOT, NULL);
    case SCATTER:
        return covey_scatter(world, send, recv, count, COVEY_F32, ROOT, NULL);
    case ALLGATHERV:
        return covey_allgatherv(world, send, recv, counts, offsets, COVEY_F32, NULL);
    case REDUCE_SCATTERV:
        return covey_reduce_scatterv(world, send, recv, counts, COVEY_F32, COVEY_SUM, NULL);
    case ALLTOALLV:
        return covey_alltoallv(world, send, counts, offsets, recv, counts, offsets, COVEY_F32,
                               NULL);
    case GATHERV:
        return covey_gatherv(world, send, recv, counts, offsets, COVEY_F32, ROOT, NULL);
    case SCATTERV:
        return covey_scatterv(world, send, recv, counts, offsets, COVEY_F32, ROOT, NULL);
    default:
        return covey_barrier(world, NULL);
    }
}

void adapter_collective(const exchange *call)
{
    check(collective(call));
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
