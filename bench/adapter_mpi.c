/* The timing loop's calls, on MPI, whose default error handler ends the job on any failure. */
#include "adapter.h"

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

void adapter_barrier(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
}

void adapter_sum(const float *send, float *recv, size_t count)
{
    MPI_Allreduce(send, recv, (int)count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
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
