/* Handing the newest state to every rank: an all-gather of claims, then a broadcast. */
#include <stdlib.h>

#include "api/collective.h"
#include "api/device.h"
#include "api/rpc.h"

typedef struct claim {
    uint64_t version;
    uint64_t bytes;
    uint64_t limit; /* on the state that it can take */
} claim;

/* The all-gather that this rank will not make still counts, so the others are not left waiting. */
static covey_status refuse(covey_comm *comm)
{
    cv_draft draft;
    cv_draft_begin(&draft, comm, CV_ALLGATHER, NULL);
    return cv_draft_refuse(&draft);
}

static covey_status starve(covey_comm *comm, size_t bytes)
{
    cv_error_set(cv_last_error(), COVEY_ERR_RESOURCE, COVEY_NO_PEER,
                 "share_state failed: no memory to stage %zu bytes", bytes);
    return refuse(comm);
}

static covey_status explain(covey_status status)
{
    cv_error *error = cv_last_error();
    return cv_blame(error, status, error->rank, "share_state failed: %s", error->text);
}

/* Every rank has the same claims, and so reaches the same verdict. */
static covey_status judge(covey_comm *comm, const claim *claims, bool same_lengths, int *source)
{
    *source = 0;
    for (int rank = 1; rank < comm->size; rank++) {
        if (claims[rank].version > claims[*source].version)
            *source = rank;
    }
    unsigned long long bytes = claims[*source].bytes;
    for (int rank = 0; rank < comm->size; rank++) {
        unsigned long long limit = claims[rank].limit;
        if (same_lengths ? limit == bytes : limit >= bytes)
            continue;
        covey_status status = same_lengths ? COVEY_ERR_MISMATCH : COVEY_ERR_TRUNCATED;
        return cv_blame(cv_last_error(), status, covey_world_rank(comm, rank),
                        "the newest state, rank %d's, has %llu bytes, but rank %d passed %s=%llu",
                        covey_world_rank(comm, *source), bytes, covey_world_rank(comm, rank),
                        same_lengths ? "bytes" : "limit", limit);
    }
    return COVEY_OK;
}

static covey_status elect(covey_comm *comm, claim mine, bool same_lengths, int *source,
                          claim *newest)
{
    claim *claims = malloc((size_t)comm->size * sizeof *claims);
    if (!claims)
        return starve(comm, (size_t)comm->size * sizeof *claims);
    covey_status status = covey_allgather(comm, &mine, claims, sizeof mine, COVEY_U8, NULL);
    if (status == COVEY_OK && (status = judge(comm, claims, same_lengths, source)) == COVEY_OK)
        *newest = claims[*source];
    free(claims);
    return status == COVEY_OK ? status : explain(status);
}

static covey_status share(covey_comm *comm, void *state, size_t bytes, uint64_t *version)
{
    if (!version)
        cv_error_set(cv_last_error(), COVEY_ERR_ARGUMENT, COVEY_NO_PEER,
                     "covey_share_state: version is NULL");
    if (!version ||
        cv_check_bytes("covey_share_state", "state", state, "bytes", bytes, PTRDIFF_MAX) ||
        cv_call_require_host(comm->runtime, __func__, "state", state, bytes))
        return refuse(comm);

    int source = 0;
    claim newest = {0};
    CV_TRY(elect(comm, (claim){*version, bytes, bytes}, true, &source, &newest));
    bool stages = source != comm->rank && bytes > 0;
    void *staged = stages ? malloc(bytes) : NULL;
    if (stages && !staged)
        return starve(comm, bytes);
    covey_status status =
        covey_broadcast(comm, stages ? staged : state, bytes, COVEY_U8, source, NULL);
    if (status == COVEY_OK) {
        if (stages)
            memcpy(state, staged, bytes);
        *version = newest.version;
    }
    free(staged);
    return status == COVEY_OK ? status : explain(status);
}

static covey_status share_pooled(covey_comm *comm, const void *state, size_t bytes,
                                 uint64_t *version, void **newest, size_t limit,
                                 size_t *newest_bytes)
{
    const char *missing = !version ? "version" : !newest ? "newest" : "newest_bytes";
    if (!version || !newest || !newest_bytes) {
        cv_error_set(cv_last_error(), COVEY_ERR_ARGUMENT, COVEY_NO_PEER,
                     "covey_share_state_pooled: %s is NULL", missing);
        return refuse(comm);
    }
    if (cv_check_bytes("covey_share_state_pooled", "state", state, "bytes", bytes, PTRDIFF_MAX) !=
            COVEY_OK ||
        cv_call_require_host(comm->runtime, __func__, "state", state, bytes) != COVEY_OK)
        return refuse(comm);

    int source = 0;
    claim best = {0};
    CV_TRY(elect(comm, (claim){*version, bytes, limit}, false, &source, &best));
    cv_driver_enter(&comm->runtime->driver);
    void *copy = cv_message_pool_take(&comm->runtime->message_pool, best.bytes);
    cv_driver_leave(&comm->runtime->driver);
    if (!copy)
        return starve(comm, best.bytes);
    if (source == comm->rank && bytes > 0)
        memcpy(copy, state, bytes);
    covey_status status = covey_broadcast(comm, copy, best.bytes, COVEY_U8, source, NULL);
    if (status != COVEY_OK) {
        covey_release(copy);
        return explain(status);
    }
    *version = best.version;
    *newest = copy;
    *newest_bytes = best.bytes;
    return COVEY_OK;
}

covey_status covey_share_state(covey_comm *comm, void *state, size_t bytes, uint64_t *version)
{
    if (!comm)
        return cv_bad_argument("covey_share_state: comm is NULL");
    cv_comm_pin(comm);
    return cv_comm_unpin(comm, share(comm, state, bytes, version));
}

covey_status covey_share_state_pooled(covey_comm *comm, const void *state, size_t bytes,
                                      uint64_t *version, void **newest, size_t limit,
                                      size_t *newest_bytes)
{
    if (newest)
        *newest = NULL;
    if (!comm)
        return cv_bad_argument("covey_share_state_pooled: comm is NULL");
    cv_comm_pin(comm);
    return cv_comm_unpin(comm,
                         share_pooled(comm, state, bytes, version, newest, limit, newest_bytes));
}
