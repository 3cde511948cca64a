/* The public calls on remote memory. */
#include <inttypes.h>

#include "api/device.h"
#include "api/rpc.h"
#include "rpc/region.h"

#define ALL_ACCESS (COVEY_REMOTE_READ | COVEY_REMOTE_WRITE)

/* It never changes, so it is read outside the driver. */
static uint64_t own_id(const covey_comm *comm)
{
    return comm->runtime->job.engine.self.member.incarnation;
}

covey_status covey_expose(covey_comm *comm, void *data, size_t bytes, unsigned access,
                          covey_remote *start)
{
    if (!comm || !start)
        return cv_bad_argument("covey_expose: %s is NULL", comm ? "start" : "comm");
    *start = (covey_remote){.member = own_id(comm)};
    CV_TRY(cv_check_bytes(__func__, "data", data, "bytes", bytes, PTRDIFF_MAX));
    CV_TRY(cv_call_require_host(comm->runtime, __func__, "data", data, bytes));
    if (access == 0 || (access & ~ALL_ACCESS)) {
        return cv_bad_argument(
            "covey_expose: access is %#x, not COVEY_REMOTE_READ, COVEY_REMOTE_WRITE or both",
            access);
    }
    CV_TRY(cv_enter_server(comm, __func__));
    covey_status status = cv_region_expose(&comm->runtime->server.rpc, cv_buffer_plain(data, bytes),
                                           access, &start->region, cv_last_error());
    cv_driver_leave(&comm->runtime->driver);
    return status;
}

covey_status covey_unexpose(covey_comm *comm, const covey_remote *region)
{
    if (!comm || !region)
        return cv_bad_argument("covey_unexpose: %s is NULL", comm ? "region" : "comm");
    if (region->member != own_id(comm)) {
        return cv_bad_argument("covey_unexpose: region belongs to member %" PRIu64
                               ", not to member %" PRIu64,
                               region->member, own_id(comm));
    }
    CV_TRY(cv_enter_server(comm, __func__));
    bool found = cv_region_unexpose(&comm->runtime->server.rpc, region->region);
    cv_engine_advance(&comm->runtime->job.engine);
    cv_driver_leave(&comm->runtime->driver);
    if (!found)
        return cv_bad_argument("covey_unexpose: region %" PRIu64 " is not exposed", region->region);
    return COVEY_OK;
}

/* For an access to this rank's own memory. What the owner would refuse is left for it to refuse. */
static bool overlaps(covey_comm *comm, const void *data, size_t bytes, const covey_remote *place)
{
    if (cv_runtime_is_inherited(comm->runtime))
        return false;
    cv_buffer part;
    cv_error ignored;
    cv_driver_enter(&comm->runtime->driver);
    covey_status status =
        cv_region_locate(&comm->runtime->server.rpc, place, bytes, ALL_ACCESS, &part, &ignored);
    cv_driver_leave(&comm->runtime->driver);
    if (status != COVEY_OK)
        return false;
    uintptr_t local = (uintptr_t)data, exposed = (uintptr_t)cv_buffer_at(&part, 0);
    return cv_max(local, exposed) - cv_min(local, exposed) < bytes;
}

static covey_status start_access(covey_comm *comm, cv_rpc_kind kind, const void *data, size_t bytes,
                                 const covey_remote *place, covey_request **request)
{
    const char *call = kind == CV_RPC_PUT ? "covey_put" : "covey_get";
    const char *name = kind == CV_RPC_PUT ? "to" : "from";
    if (request)
        *request = NULL;
    if (!comm || !place)
        return cv_bad_argument("%s: %s is NULL", call, comm ? name : "comm");
    CV_TRY(cv_check_bytes(call, "data", data, "bytes", bytes, PTRDIFF_MAX));
    CV_TRY(cv_call_require_host(comm->runtime, call, "data", data, bytes));
    if (place->reserved != 0)
        return cv_bad_argument("%s: %s->reserved is not zero", call, name);
    if (place->member == own_id(comm) && overlaps(comm, data, bytes, place))
        return cv_bad_argument("%s: data overlaps the bytes that `%s` names", call, name);

    cv_query query = {.kind = kind,
                      .rank = COVEY_NO_PEER,
                      .member = place->member,
                      .target = place->region,
                      .offset = place->offset};
    *(kind == CV_RPC_PUT ? &query.out : &query.in) = cv_buffer_plain(data, bytes);
    return cv_ask(comm, query, request);
}

covey_status covey_put(covey_comm *comm, const void *data, size_t bytes, const covey_remote *to,
                       covey_request **request)
{
    return start_access(comm, CV_RPC_PUT, data, bytes, to, request);
}

covey_status covey_get(covey_comm *comm, void *data, size_t bytes, const covey_remote *from,
                       covey_request **request)
{
    return start_access(comm, CV_RPC_GET, data, bytes, from, request);
}
