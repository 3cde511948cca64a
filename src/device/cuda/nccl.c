/*
 * NCCL as a fabric. Its communicator is non-blocking, the only kind that can be aborted while a
 * peer is missing. A call on such a one may leave it "in progress", and then nothing but a poll or
 * an abort may follow until it has succeeded.
 */
#include <nccl.h>
#include <stdlib.h>
#include <string.h>

#include "device/cuda/state.h"

/* Non-blocking communicators came with 2.14; this leaves out their first releases. */
#define OLDEST_NCCL NCCL_VERSION(2, 18, 0)

_Static_assert(sizeof(ncclUniqueId) <= COVEY_TICKET_BYTES, "an id fits a ticket");

// clang-format off
#define NCCL_FUNCTIONS(X)                                                                          \
    X(ncclGetErrorString) X(ncclGetUniqueId) X(ncclCommInitRankConfig) X(ncclCommGetAsyncError)    \
    X(ncclCommAbort) X(ncclGroupStart) X(ncclGroupEnd) X(ncclSend) X(ncclRecv)
// clang-format on

typedef struct cv_nccl {
    NCCL_FUNCTIONS(CV_FUNCTION_POINTER)
} cv_nccl;

typedef struct fabric {
    const cv_cuda *cuda;
    ncclComm_t comm;
    CUstream stream;
} fabric;

static covey_status result_of(const cv_nccl *nccl, const char *what, ncclResult_t result,
                              covey_why *why)
{
    if (result == ncclSuccess || result == ncclInProgress)
        return COVEY_OK;
    return cv_why(why, COVEY_ERR_SYSTEM, "%s failed: %s", what, nccl->ncclGetErrorString(result));
}

#define NCCL(nccl, why, function, ...)                                                             \
    result_of(nccl, #function, (nccl)->function(__VA_ARGS__), why)

static covey_status make_ticket(void *context, void *ticket, covey_why *why)
{
    const cv_cuda *cuda = context;
    ncclUniqueId id = {{0}};
    CV_TRY(cv_cuda_enter(cuda, why));
    covey_status status = NCCL(cuda->nccl, why, ncclGetUniqueId, &id);
    memcpy(ticket, &id, sizeof id);
    return cv_cuda_leave(cuda, status);
}

/* An abort needs no peer, and ends the kernels that wait for one. */
static void close_fabric(void *handle)
{
    fabric *own = handle;
    const cv_cuda *cuda = own->cuda;
    if (cv_cuda_enter(cuda, &(covey_why){""}) == COVEY_OK) {
        if (own->comm)
            cuda->nccl->ncclCommAbort(own->comm);
        if (own->stream)
            cuda->cuStreamDestroy(own->stream);
        cv_cuda_leave(cuda, COVEY_OK);
    }
    free(own);
}

static covey_status join(fabric *own, const void *ticket, int seats, int seat, covey_why *why)
{
    const cv_cuda *cuda = own->cuda;
    ncclUniqueId id;
    memcpy(&id, ticket, sizeof id);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    CV_TRY(cv_cuda_enter(cuda, why));
    covey_status status = cv_cuda_make_stream(cuda, &own->stream, why);
    if (status == COVEY_OK)
        status =
            NCCL(cuda->nccl, why, ncclCommInitRankConfig, &own->comm, seats, id, seat, &config);
    return cv_cuda_leave(cuda, status);
}

static covey_status open_fabric(void *context, const void *ticket, int seats, int seat,
                                void **handle, covey_why *why)
{
    fabric *own = calloc(1, sizeof *own);
    if (!own)
        return cv_why(why, COVEY_ERR_RESOURCE, "out of memory");
    own->cuda = context;
    covey_status status = join(own, ticket, seats, seat, why);
    if (status == COVEY_OK)
        *handle = own;
    else
        close_fabric(own);
    return status;
}

static covey_status start_group(const fabric *own, const covey_move *moves, size_t count,
                                covey_why *why)
{
    const cv_nccl *nccl = own->cuda->nccl;
    CV_TRY(result_of(nccl, "ncclGroupStart", nccl->ncclGroupStart(), why));
    covey_status status = COVEY_OK;
    for (const covey_move *move = moves; move < moves + count && status == COVEY_OK; move++) {
        status = move->sends ? NCCL(nccl, why, ncclSend, move->data, move->bytes, ncclUint8,
                                    move->seat, own->comm, own->stream)
                             : NCCL(nccl, why, ncclRecv, move->data, move->bytes, ncclUint8,
                                    move->seat, own->comm, own->stream);
    }
    ncclResult_t ended = nccl->ncclGroupEnd(); /* a group must end, even if it has failed */
    return status == COVEY_OK ? result_of(nccl, "ncclGroupEnd", ended, why) : status;
}

static covey_status exchange(void *handle, const covey_move *moves, size_t count, covey_why *why)
{
    const fabric *own = handle;
    CV_TRY(cv_cuda_enter(own->cuda, why));
    return cv_cuda_leave(own->cuda, start_group(own, moves, count, why));
}

/* While it is in progress, its kernels may not be on the stream yet. */
static covey_status look(const fabric *own, int *done, covey_why *why)
{
    const cv_nccl *nccl = own->cuda->nccl;
    ncclResult_t state = ncclSuccess;
    CV_TRY(NCCL(nccl, why, ncclCommGetAsyncError, own->comm, &state));
    if (state != ncclSuccess)
        return result_of(nccl, "NCCL", state, why);
    CUresult result = own->cuda->cuStreamQuery(own->stream);
    if (result == CUDA_ERROR_NOT_READY)
        return COVEY_OK;
    CV_TRY(cv_cuda_result(own->cuda, "cuStreamQuery", result, why));

    /* Kernels also end when they fail. */
    CV_TRY(NCCL(nccl, why, ncclCommGetAsyncError, own->comm, &state));
    *done = state == ncclSuccess;
    return result_of(nccl, "NCCL", state, why);
}

static covey_status poll_fabric(void *handle, int *done, covey_why *why)
{
    const fabric *own = handle;
    *done = 0;
    CV_TRY(cv_cuda_enter(own->cuda, why));
    return cv_cuda_leave(own->cuda, look(own, done, why));
}

static covey_status load(cv_nccl *nccl, covey_why *why)
{
    void *library;
    ncclResult_t (*get_version)(int *version);
    int version = 0;
    CV_TRY(cv_cuda_load_library("libnccl.so.2", &library, why));
    CV_TRY(cv_cuda_find(library, "ncclGetVersion", &get_version, why));
    if (get_version(&version) != ncclSuccess || version < OLDEST_NCCL)
        return cv_why(why, COVEY_ERR_CONFIG, "NCCL is too old: it is version %d, and %d is needed",
                      version, OLDEST_NCCL);
#define FIND(name) CV_TRY(cv_cuda_find(library, #name, &nccl->name, why));
    NCCL_FUNCTIONS(FIND)
    return COVEY_OK;
}

covey_status cv_cuda_offer_nccl(cv_cuda *cuda, covey_device *adapter, covey_why *why)
{
    cuda->nccl = malloc(sizeof *cuda->nccl);
    if (!cuda->nccl)
        return cv_why(why, COVEY_ERR_RESOURCE, "out of memory");
    CV_TRY(load(cuda->nccl, why));
    adapter->fabric_ticket = make_ticket;
    adapter->fabric_open = open_fabric;
    adapter->fabric_exchange = exchange;
    adapter->fabric_poll = poll_fabric;
    adapter->fabric_close = close_fabric;
    return COVEY_OK;
}
