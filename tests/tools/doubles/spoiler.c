/*
 * A test double, linked into a copy of the tool: it stands before the library and makes the last
 * rank misbehave, in the way that TEST_SPOIL names. The benchmark's own bookkeeping is not in f32,
 * and is left alone.
 */
#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <covey.h>

static bool spoils(const covey_comm *comm, const char *way)
{
    const char *chosen = getenv("TEST_SPOIL");
    return chosen && strcmp(chosen, way) == 0 && covey_rank(comm) == covey_size(comm) - 1;
}

covey_status covey_allreduce(covey_comm *comm, const void *send, void *recv, size_t count,
                             covey_dtype dtype, covey_op op, covey_request **request)
{
    __typeof__(covey_allreduce) *real = dlsym(RTLD_NEXT, "covey_allreduce");
    if (dtype != COVEY_F32)
        return real(comm, send, recv, count, dtype, op, request);
    if (spoils(comm, "exit"))
        _exit(9);

    float *result = recv, last_before = result[count - 1];
    covey_status status = real(comm, send, recv, count, dtype, op, request);
    if (spoils(comm, "flip")) {
        *(unsigned char *)&result[0] ^= 1;
        *(unsigned char *)&result[count - 1] ^= 1;
    }
    if (spoils(comm, "skip"))
        result[count - 1] = last_before;
    if (spoils(comm, "shift"))
        memmove(result + count / 2, result, count / 2 * sizeof *result);
    if (spoils(comm, "slow"))
        usleep(20 * 1000);
    return status;
}

covey_status covey_send(covey_comm *comm, const void *data, size_t bytes, int peer, uint64_t tag,
                        covey_request **request)
{
    __typeof__(covey_send) *real = dlsym(RTLD_NEXT, "covey_send");
    return real(comm, data, bytes - sizeof(float), peer, tag, request); /* always one short */
}

/* Always gives the last rank the first block in place of the second. */
covey_status covey_alltoall(covey_comm *comm, const void *send, void *recv, size_t count_per_rank,
                            covey_dtype dtype, covey_request **request)
{
    __typeof__(covey_alltoall) *real = dlsym(RTLD_NEXT, "covey_alltoall");
    covey_status status = real(comm, send, recv, count_per_rank, dtype, request);
    if (covey_rank(comm) == covey_size(comm) - 1)
        memcpy((float *)recv + count_per_rank, recv, count_per_rank * sizeof(float));
    return status;
}

/* Always loses the last element. */
covey_status covey_broadcast(covey_comm *comm, void *data, size_t count, covey_dtype dtype,
                             int root, covey_request **request)
{
    __typeof__(covey_broadcast) *real = dlsym(RTLD_NEXT, "covey_broadcast");
    return real(comm, data, count - 1, dtype, root, request);
}

/* Always goes to rank 0. */
covey_status covey_reduce(covey_comm *comm, const void *send, void *recv, size_t count,
                          covey_dtype dtype, covey_op op, int root, covey_request **request)
{
    (void)root;
    __typeof__(covey_reduce) *real = dlsym(RTLD_NEXT, "covey_reduce");
    return real(comm, send, recv, count, dtype, op, 0, request);
}

/* Always counts the rank's own input. */
covey_status covey_exscan(covey_comm *comm, const void *send, void *recv, size_t count,
                          covey_dtype dtype, covey_op op, covey_request **request)
{
    return covey_scan(comm, send, recv, count, dtype, op, request);
}
