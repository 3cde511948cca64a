/* The public collectives whose buffers are not divided among the ranks. */
#include "api/collective.h"

static covey_status reduce_for_all(covey_comm *comm, cv_collective_kind kind, const void *send,
                                   void *recv, size_t count, covey_dtype dtype, covey_op op,
                                   covey_request **request)
{
    cv_draft draft;
    if (!cv_draft_begin(&draft, comm, kind, request))
        return COVEY_ERR_ARGUMENT;
    if (!cv_draft_reduction(&draft, dtype, op) || !cv_draft_count(&draft, "count", count, 1) ||
        !cv_draft_buffers(&draft, send, recv, count))
        return cv_draft_refuse(&draft);
    return cv_draft_run(&draft);
}

covey_status covey_allreduce(covey_comm *comm, const void *send, void *recv, size_t count,
                             covey_dtype dtype, covey_op op, covey_request **request)
{
    return reduce_for_all(comm, CV_ALLREDUCE, send, recv, count, dtype, op, request);
}

covey_status covey_barrier(covey_comm *comm, covey_request **request)
{
    cv_draft draft;
    if (!cv_draft_begin(&draft, comm, CV_BARRIER, request))
        return COVEY_ERR_ARGUMENT;
    return cv_draft_run(&draft);
}

covey_status covey_scan(covey_comm *comm, const void *send, void *recv, size_t count,
                        covey_dtype dtype, covey_op op, covey_request **request)
{
    return reduce_for_all(comm, CV_SCAN, send, recv, count, dtype, op, request);
}

covey_status covey_exscan(covey_comm *comm, const void *send, void *recv, size_t count,
                          covey_dtype dtype, covey_op op, covey_request **request)
{
    return reduce_for_all(comm, CV_EXSCAN, send, recv, count, dtype, op, request);
}

covey_status covey_broadcast(covey_comm *comm, void *data, size_t count, covey_dtype dtype,
                             int root, covey_request **request)
{
    cv_draft draft;
    if (!cv_draft_begin(&draft, comm, CV_BROADCAST, request))
        return COVEY_ERR_ARGUMENT;
    if (!cv_draft_type(&draft, dtype) || !cv_draft_root(&draft, root) ||
        !cv_draft_count(&draft, "count", count, 1) ||
        !cv_draft_buffer(&draft, "data", data, count, &draft.recv))
        return cv_draft_refuse(&draft);
    return cv_draft_run(&draft);
}

covey_status covey_reduce(covey_comm *comm, const void *send, void *recv, size_t count,
                          covey_dtype dtype, covey_op op, int root, covey_request **request)
{
    cv_draft draft;
    if (!cv_draft_begin(&draft, comm, CV_REDUCE, request))
        return COVEY_ERR_ARGUMENT;
    if (!cv_draft_reduction(&draft, dtype, op) || !cv_draft_root(&draft, root) ||
        !cv_draft_count(&draft, "count", count, 1))
        return cv_draft_refuse(&draft);
    bool valid = root == comm->rank ? cv_draft_buffers(&draft, send, recv, count)
                                    : cv_draft_buffer(&draft, "send", send, count, &draft.send);
    return valid ? cv_draft_run(&draft) : cv_draft_refuse(&draft);
}

covey_status covey_define_op(covey_comm *comm, covey_reduce_fn reduce, void *context,
                             covey_dtype dtype, size_t width, int commutative, covey_op *op)
{
    if (!comm || !reduce || !op)
        return cv_bad_argument("covey_define_op: %s is NULL",
                               comm ? (reduce ? "op" : "reduce") : "comm");
    size_t value = cv_dtype_size(dtype);
    if (value == 0)
        return cv_bad_argument("covey_define_op: dtype %d is not a type", (int)dtype);
    if (width == 0 || width > CV_ELEMENT_MAX / value)
        return cv_bad_argument("covey_define_op: width is %zu, but an element holds 1 to %zu %s",
                               width, CV_ELEMENT_MAX / value, cv_dtype_name(dtype));

    cv_runtime *runtime = comm->runtime;
    CV_TRY(cv_runtime_refuse_inherited(runtime));
    cv_driver_enter(&runtime->driver);
    unsigned index = atomic_load_explicit(&runtime->user_op_count, memory_order_relaxed);
    bool room = index < CV_COUNT_OF(runtime->user_ops);
    if (room) {
        runtime->user_ops[index] =
            (cv_user_op){reduce, context, dtype, (uint8_t)(width * value), commutative != 0};
        atomic_store_explicit(&runtime->user_op_count, index + 1, memory_order_release);
        *op = (covey_op)(COVEY_FIRST_USER_OP + index);
    }
    cv_driver_leave(&runtime->driver);
    if (!room)
        return cv_fail(cv_last_error(), COVEY_ERR_RESOURCE,
                       "covey_define_op: %u operations are defined, which is the limit", index);
    return COVEY_OK;
}
