/* The timing loop's calls, on MPI, whose default error handler ends the job on any failure. */
#include "adapter.h"

#include <stdio.h>

#include <mpi.h>

void adapter_start(int *rank, int *size)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, rank);
    MPI_Comm_size(MPI_COMM_WORLD, size);
}

void adapter_finish(void)
{
    MPI_Finalize();
}

const char *adapter_link(void)
{
    return "unknown";
}

void *adapter_alloc(size_t bytes)
{
    void *data;
    MPI_Alloc_mem((MPI_Aint)bytes, MPI_INFO_NULL, (void *)&data);
    return data;
}

void adapter_free(void *data)
{
    MPI_Free_mem(data);
}

void adapter_barrier(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
}

static int collective(const exchange *call, MPI_Datatype type, MPI_Comm world)
{
    void *send = call->send, *recv = call->recv;
    const int count = (int)call->count;
    const int *counts = call->parts.int_counts, *offsets = call->parts.int_offsets;
    switch (call->op) {
    case ALLREDUCE:
        return MPI_Allreduce(send == recv ? MPI_IN_PLACE : send, recv, count, type, MPI_SUM, world);
    case BROADCAST:
        return MPI_Bcast(call->rank == ROOT ? send : recv, count, type, ROOT, world);
    case REDUCE:
        return MPI_Reduce(send, recv, count, type, MPI_SUM, ROOT, world);
    case SCAN:
        return MPI_Scan(send, recv, count, type, MPI_SUM, world);
    case EXSCAN:
        return MPI_Exscan(send, recv, count, type, MPI_SUM, world);
    case ALLGATHER:
        return MPI_Allgather(send, count, type, recv, count, type, world);
    case REDUCE_SCATTER:
        return MPI_Reduce_scatter_block(send, recv, count, type, MPI_SUM, world);
    case ALLTOALL:
        return MPI_Alltoall(send, count, type, recv, count, type, world);
    case GATHER:
        return MPI_Gather(send, count, type, recv, count, type, ROOT, world);
    case SCATTER:
        return MPI_Scatter(send, count, type, recv, count, type, ROOT, world);
    case ALLGATHERV:
        return MPI_Allgatherv(send, count, type, recv, counts, offsets, type, world);
    case REDUCE_SCATTERV:
        return MPI_Reduce_scatter(send, recv, counts, type, MPI_SUM, world);
    case ALLTOALLV:
        return MPI_Alltoallv(send, counts, offsets, type, recv, counts, offsets, type, world);
    case GATHERV:
        return MPI_Gatherv(send, count, type, recv, counts, offsets, type, ROOT, world);
    case SCATTERV:
        return MPI_Scatterv(send, counts, offsets, type, recv, count, type, ROOT, world);
    default:
        return MPI_Barrier(world);
    }
}

void adapter_collective(const exchange *call)
{
    if (call->type != F32) {
        fputs("MPI has no half types\n", stderr);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    collective(call, MPI_FLOAT, MPI_COMM_WORLD);
}

double adapter_max(double mine)
{
    double most;
    MPI_Allreduce(&mine, &most, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return most;
}

void adapter_send(const float *data, size_t count, int peer)
{
    MPI_Send(data, (int)count, MPI_FLOAT, peer, 0, MPI_COMM_WORLD);
}

void adapter_recv(float *data, size_t count, int peer)
{
    MPI_Recv(data, (int)count, MPI_FLOAT, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}
