/*
 * The frame of every call that starts an operation. Blocking and non-blocking calls differ only in
 * who waits, and when:
 *
 *     struct { covey_request handle; cv_message message; } on_stack, *operation;
 *     operation = cv_call_enter(comm, &on_stack, sizeof on_stack, request);
 *     if (!operation)
 *         return cv_call_give_up(comm);
 *     ...start operation->message...
 *     return cv_call_finish(&operation->handle, &operation->message.request, request);
 */
#ifndef CV_API_REQUEST_H
#define CV_API_REQUEST_H

#include "api/comm.h"

/* The first member of each kind of operation. */
struct covey_request {
    cv_runtime *runtime;
    cv_request *core;
    size_t bytes; /* of the whole operation */

    /* Only of a call that does not block. */
    bool *awaited;      /* set at its end, for covey_wait_any; or NULL */
    bool polled;        /* it has been waited for in vain */
    covey_done_fn done; /* or NULL */
    void *context;
    cv_duty work;
};

/* Enters the driver and finds room for an operation, which is `on_stack` if the call blocks.
 * Returns NULL, with the thread's error set, if it cannot start. It does not enter a job that was
 * inherited by a fork. */
void *cv_call_enter(covey_comm *comm, void *on_stack, size_t bytes, covey_request **request);

/* The same for a call that sends a user's message to `rank`, which `max_unread` may bar. */
void *cv_call_enter_to_send(covey_comm *comm, int rank, uint64_t tag, void *on_stack, size_t bytes,
                            covey_request **request);

/* After that NULL: leaves the driver, and returns the thread's error. */
covey_status cv_call_give_up(covey_comm *comm);

/* Pushes the started operation on, waits for it or hands it out, and leaves the driver. */
covey_status cv_call_finish(covey_request *handle, cv_request *core, covey_request **request);

/* Frees a request that was handed out, and leaves the driver. */
void cv_call_release(covey_request *handle);

/* Of a request that has ended. A failure becomes the thread's error. */
static inline covey_status cv_call_result(const covey_request *handle)
{
    const cv_error *error = &handle->core->error;
    if (CV_UNLIKELY(error->status != COVEY_OK))
        *cv_last_error() = *error;
    return error->status;
}

#endif
