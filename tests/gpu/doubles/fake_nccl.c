/*
 * A test double of libnccl.so.2, on the fake GPUs, built against the real header. It has only
 * non-blocking communicators, and puts a group on its stream some polls after the group has ended.
 */
#include <cuda.h>
#include <nccl.h>
#include <pthread.h>
#include <stdlib.h>

#include "gpu/doubles/fake_gpu.h"

#define MOST_MOVES 64
#define POLLS_TO_LAUNCH 3

struct ncclComm {
    fake_seat *seat;
    int gpu;
    pthread_t thread;
    bool joining;
    int polls_left; /* until its group is launched */
    fake_stream *stream;
    size_t count;
    covey_move moves[MOST_MOVES];
};

/* The header leaves out their `void`. */
ncclResult_t ncclGroupStart(void); // NOLINT(readability-redundant-declaration)
ncclResult_t ncclGroupEnd(void);   // NOLINT(readability-redundant-declaration)

static _Thread_local bool in_group;
static _Thread_local ncclComm_t grouped;

static int current_gpu(void)
{
    CUdevice device;
    if (cuCtxGetDevice(&device) != CUDA_SUCCESS)
        fake_misuse("NCCL was called with no current context");
    return device;
}

static void check_caller(ncclComm_t comm)
{
    if (current_gpu() != comm->gpu || !pthread_equal(pthread_self(), comm->thread))
        fake_misuse("a communicator was used from another context or thread");
}

static ncclResult_t add_move(covey_move move, ncclDataType_t type, ncclComm_t comm,
                             cudaStream_t stream)
{
    check_caller(comm);
    if (comm->joining || comm->polls_left > 0)
        fake_misuse("a communicator was used while it was in progress");
    if (!in_group || (grouped && grouped != comm) || !stream || type != ncclUint8 ||
        comm->count == MOST_MOVES)
        return ncclInvalidUsage;
    grouped = comm;
    comm->stream = (fake_stream *)stream;
    comm->moves[comm->count++] = move;
    return ncclSuccess;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

ncclResult_t ncclGetVersion(int *version)
{
    *version = fake.nccl_version ? fake.nccl_version : NCCL_VERSION_CODE;
    return ncclSuccess;
}

const char *ncclGetErrorString(ncclResult_t result)
{
    return result == ncclSystemError ? "the fabric has a fault" : "it was misused";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id)
{
    fake_ticket(id);
    return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int seats, ncclUniqueId id, int seat,
                                    ncclConfig_t *config)
{
    const ncclConfig_t initial = NCCL_CONFIG_INITIALIZER;
    if (config->magic != initial.magic || config->size != initial.size || config->blocking != 0)
        return ncclInvalidArgument;
    *comm = calloc(1, sizeof **comm);
    if (!*comm)
        return ncclSystemError;
    **comm = (struct ncclComm){.seat = fake_seat_take(&id, seats, seat, current_gpu()),
                               .gpu = current_gpu(),
                               .thread = pthread_self(),
                               .joining = true};
    return ncclInProgress;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *state)
{
    check_caller(comm);
    comm->joining = comm->joining && !fake_seats_are_full(comm->seat);
    if (comm->polls_left > 0 && --comm->polls_left == 0) {
        fake_exchange(comm->seat, comm->stream, comm->moves, comm->count);
        comm->count = 0;
    }
    *state = comm->joining || comm->polls_left > 0 ? ncclInProgress : ncclSuccess;
    if (fake.fabric_fails)
        *state = ncclSystemError;
    return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm)
{
    check_caller(comm);
    fake_seat_abort(comm->seat);
    free(comm);
    return ncclSuccess;
}

ncclResult_t ncclGroupStart(void)
{
    if (in_group)
        fake_misuse("a group was not ended");
    in_group = true;
    return ncclSuccess;
}

ncclResult_t ncclGroupEnd(void)
{
    if (!in_group || !grouped)
        return ncclInvalidUsage;
    grouped->polls_left = POLLS_TO_LAUNCH;
    in_group = false;
    grouped = NULL;
    return ncclInProgress;
}

ncclResult_t ncclSend(const void *data, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream)
{
    return add_move((covey_move){(void *)data, count, peer, true}, type, comm, stream);
}

ncclResult_t ncclRecv(void *data, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream)
{
    return add_move((covey_move){data, count, peer, false}, type, comm, stream);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
