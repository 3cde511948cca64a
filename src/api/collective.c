#include "api/collective.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "api/device.h"
#include "coll/device_call.h"
#include "coll/training.h"

bool cv_draft_reject(const cv_draft *draft, const char *format, ...)
{
    char text[CV_ERROR_CAPACITY];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    cv_error_set(cv_last_error(), COVEY_ERR_ARGUMENT, COVEY_NO_PEER, "covey_%s: %s",
                 cv_collective_name(draft->signature.kind), text);
    return false;
}

bool cv_draft_type(cv_draft *draft, covey_dtype dtype)
{
    draft->element = cv_dtype_size(dtype);
    draft->signature.dtype = (uint8_t)dtype;
    return draft->element > 0 || cv_draft_reject(draft, "dtype %d is not a type", (int)dtype);
}

static bool take_user_op(cv_draft *draft, covey_dtype dtype, covey_op op)
{
    const cv_runtime *runtime = draft->comm->runtime;
    unsigned index = (unsigned)op - COVEY_FIRST_USER_OP;
    if (index >= atomic_load_explicit(&runtime->user_op_count, memory_order_acquire))
        return cv_draft_reject(draft, "op %d is not an operation", (int)op);
    const cv_user_op *user_op = &runtime->user_ops[index];
    if (user_op->dtype != dtype)
        return cv_draft_reject(draft, "op %d is defined for dtype %s, not %s", (int)op,
                               cv_dtype_name(user_op->dtype), cv_dtype_name(dtype));
    draft->user_op = user_op;
    draft->element = user_op->element;
    draft->signature.root |= (uint32_t)(user_op->element << 1 | user_op->commutative)
                             << CV_ROOT_BITS;
    return true;
}

bool cv_draft_reduction(cv_draft *draft, covey_dtype dtype, covey_op op)
{
    draft->signature.op = (uint8_t)op;
    if (!cv_draft_type(draft, dtype))
        return false;
    if (cv_op_applies(dtype, op))
        return true;
    if (!cv_op_name(op))
        return take_user_op(draft, dtype, op);
    return cv_draft_reject(draft, "op %s does not apply to dtype %s", cv_op_name(op),
                           cv_dtype_name(dtype));
}

bool cv_draft_root(cv_draft *draft, int root)
{
    int size = draft->comm->size;
    if (root < 0 || root >= size)
        return cv_draft_reject(draft, "root is %d, but the ranks are 0 to %d", root, size - 1);
    draft->signature.root |= (uint32_t)root;
    return true;
}

bool cv_draft_count(cv_draft *draft, const char *name, size_t count, int times)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, draft->element * (size_t)times, &bytes) ||
        bytes > PTRDIFF_MAX)
        return cv_draft_reject(draft, "%s is %zu, more than any buffer holds", name, count);
    draft->signature.count = count;
    return true;
}

bool cv_draft_buffer(const cv_draft *draft, const char *name, const void *base, size_t count,
                     cv_buffer *buffer)
{
    /* By field: a whole struct goes through the stack, and stalls on the way back. */
    buffer->base = (uint8_t *)base;
    buffer->bytes = count * draft->element;
    return base || count == 0 ||
           cv_draft_reject(draft, "%s is NULL, but count is %zu", name, count);
}

bool cv_draft_buffers(cv_draft *draft, const void *send, void *recv, size_t count)
{
    if (!cv_draft_buffer(draft, "send", send, count, &draft->send) ||
        !cv_draft_buffer(draft, "recv", recv, count, &draft->recv))
        return false;
    draft->in_place = send == recv;
    return draft->in_place || !cv_buffers_overlap(&draft->send, &draft->recv) ||
           cv_draft_reject(draft, "send and recv overlap, but are not the same buffer");
}

void *cv_draft_allocate(cv_draft *draft, size_t bytes)
{
    draft->data = malloc(bytes);
    if (!draft->data)
        cv_error_set(cv_last_error(), COVEY_ERR_RESOURCE, COVEY_NO_PEER, "out of memory");
    return draft->data;
}

covey_status cv_draft_refuse(cv_draft *draft)
{
    covey_comm *comm = draft->comm;
    free(draft->data);
    CV_TRY(cv_runtime_refuse_inherited(comm->runtime));
    cv_driver_enter(&comm->runtime->driver);
    if (cv_last_error()->status == COVEY_ERR_ARGUMENT)
        cv_collective_refuse(comm->runner, draft->signature.kind);
    else
        cv_collective_forfeit(comm->runner, cv_last_error());
    cv_engine_advance(comm->group->engine);
    return cv_call_give_up(comm);
}

/* After cv_call_enter has failed. */
static covey_status forfeit(cv_draft *draft)
{
    free(draft->data);
    CV_TRY(cv_runtime_refuse_inherited(draft->comm->runtime));
    cv_collective_forfeit(draft->comm->runner, cv_last_error());
    /* The first cause is the loss, not the abort with which another rank has begun to recover. */
    const cv_group *group = draft->comm->group;
    if (group->aborted && group->cause.status == COVEY_ERR_PEER_LOST) {
        cv_error_set(cv_last_error(), group->cause.status, group->cause.rank, "%s failed: %s",
                     cv_collective_name(draft->signature.kind), group->cause.text);
        cv_group_entitle(group, cv_last_error());
    }
    return cv_call_give_up(draft->comm);
}

static inline covey_status start(const cv_draft *draft, covey_request *handle, cv_collective *call,
                                 cv_device_call *device)
{
    call->signature = draft->signature;
    call->send = draft->send;
    call->recv = draft->recv;
    call->user_op = draft->user_op;
    call->in_place = draft->in_place;
    call->data = draft->data;
    call->device = device;
    cv_collective_start(call, draft->comm->runner);
    return cv_call_finish(handle, &call->request, draft->request);
}

static inline covey_status run_on_host(cv_draft *draft)
{
    struct {
        covey_request handle;
        cv_collective collective;
    } on_stack, *operation = cv_call_enter(draft->comm, &on_stack, sizeof on_stack, draft->request);
    if (!operation)
        return forfeit(draft);
    return start(draft, &operation->handle, &operation->collective, NULL);
}

/* Fills in the caller's part of `own`. `*ordered` is whether the call has to wait for a stream. */
static covey_status survey(const cv_draft *draft, cv_device_call *own, bool *ordered)
{
    unsigned kind = draft->signature.kind;
    const char *name = cv_collective_name(kind);
    const char *recv_name = kind == CV_ALLREDUCE_MANY ? "tensors" : "recv";
    cv_buffer send = draft->send, residual = cv_buffer_plain(NULL, 0);
    if (kind == CV_ALLREDUCE_COMPRESSED) {
        const cv_compressed *job = draft->data;
        send = cv_buffer_plain(job->send, send.bytes);
        residual = cv_buffer_plain(job->residual, job->residual ? send.bytes : 0);
    }
    CV_TRY(cv_call_locate(own->device, name, kind == CV_BROADCAST ? "data" : recv_name,
                          &draft->recv, &own->recv_on_device));
    own->send_on_device = own->recv_on_device;
    if (kind != CV_ALLREDUCE_MANY)
        CV_TRY(cv_call_locate(own->device, name, "send", &send, &own->send_on_device));
    CV_TRY(cv_call_locate(own->device, name, "residual", &residual, &own->residual_on_device));
    *ordered = own->send_on_device || own->recv_on_device || own->residual_on_device ||
               (own->device && kind == CV_BARRIER);
    return *ordered ? cv_call_mark_stream(own->device, name, &own->stream) : COVEY_OK;
}

CV_APART static covey_status run_minding_devices(cv_draft *draft)
{
    covey_comm *comm = draft->comm;
    cv_device_call own = {.device = cv_comm_device(comm)};
    bool ordered;
    if (survey(draft, &own, &ordered) != COVEY_OK)
        return cv_draft_refuse(draft);
    if (comm->runtime->options.settings.nccl &&
        cv_runner_may_use_fabric(comm->runner, &draft->signature))
        draft->signature.root |= CV_ROOT_VOTES;
    else if (!ordered)
        return run_on_host(draft);

    struct {
        covey_request handle;
        cv_collective collective;
        cv_device_call own;
    } on_stack, *operation = cv_call_enter(comm, &on_stack, sizeof on_stack, draft->request);
    if (!operation) {
        cv_mark_forget(own.device, &own.stream);
        return forfeit(draft);
    }
    operation->own = own;
    return start(draft, &operation->handle, &operation->collective, &operation->own);
}

covey_status cv_draft_run(cv_draft *draft)
{
    return cv_comm_minds_devices(draft->comm) ? run_minding_devices(draft) : run_on_host(draft);
}
