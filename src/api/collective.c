/* The public collectives. */
#include "api/comm.h"
#include "reduce/reduce.h"

static covey_status check_reduction(const char *call, const void *send, const void *recv,
                                    size_t count, covey_dtype dtype, covey_op op, size_t *bytes)
{
    if (CV_UNLIKELY(!cv_op_applies(dtype, op))) {
        if (!cv_dtype_name(dtype))
            return cv_bad_argument("%s: dtype %d is not a type", call, (int)dtype);
        if (!cv_op_name(op))
            return cv_bad_argument("%s: op %d is not an operation", call, (int)op);
        return cv_bad_argument("%s: op %s does not apply to dtype %s", call, cv_op_name(op),
                               cv_dtype_name(dtype));
    }
    if (__builtin_mul_overflow(count, cv_dtype_size(dtype), bytes) || *bytes > PTRDIFF_MAX)
        return cv_bad_argument("%s: count is %zu, more than any buffer holds", call, count);
    if (count > 0 && (!send || !recv))
        return cv_bad_argument("%s: %s is NULL, but count is %zu", call, send ? "recv" : "send",
                               count);
    uintptr_t from = (uintptr_t)send, to = (uintptr_t)recv;
    if (from != to && cv_max(from, to) - cv_min(from, to) < *bytes)
        return cv_bad_argument("%s: send and recv overlap, but are not the same buffer", call);
    return COVEY_OK;
}

static covey_status refuse(covey_comm *comm, cv_collective_kind kind)
{
    cv_driver_enter(&comm->driver);
    cv_collective_refuse(comm->runner, kind);
    cv_engine_advance(&comm->job.engine);
    cv_driver_leave(&comm->driver);
    return COVEY_ERR_ARGUMENT;
}

static covey_status run(covey_comm *comm, cv_signature signature, cv_buffer send, cv_buffer recv,
                        covey_request **request)
{
    covey_request on_stack;
    cv_driver_enter(&comm->driver);
    covey_request *operation = cv_call_prepare(comm, &on_stack, !request);
    if (!operation) {
        cv_collective_forfeit(comm->runner, cv_last_error());
        cv_driver_leave(&comm->driver);
        return cv_last_error()->status;
    }
    cv_collective *call = &operation->collective;
    call->signature = signature;
    call->send = send;
    call->recv = recv;
    cv_collective_start(call, comm->runner);
    return cv_call_finish(operation, request);
}

covey_status covey_allreduce(covey_comm *comm, const void *send, void *recv, size_t count,
                             covey_dtype dtype, covey_op op, covey_request **request)
{
    if (request)
        *request = NULL;
    if (!comm)
        return cv_bad_argument("covey_allreduce: comm is NULL");
    size_t bytes = 0;
    if (check_reduction("covey_allreduce", send, recv, count, dtype, op, &bytes) != COVEY_OK)
        return refuse(comm, CV_ALLREDUCE);

    cv_signature signature = {
        .kind = CV_ALLREDUCE, .count = count, .dtype = (uint8_t)dtype, .op = (uint8_t)op};
    return run(comm, signature, cv_buffer_plain(send, bytes), cv_buffer_plain(recv, bytes),
               request);
}

covey_status covey_barrier(covey_comm *comm, covey_request **request)
{
    if (request)
        *request = NULL;
    if (!comm)
        return cv_bad_argument("covey_barrier: comm is NULL");
    cv_buffer nothing = cv_buffer_plain(NULL, 0);
    return run(comm, (cv_signature){.kind = CV_BARRIER}, nothing, nothing, request);
}
