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
