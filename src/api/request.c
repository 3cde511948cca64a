/* Blocking and non-blocking calls, which differ only in who waits and when. */
#include <stdlib.h>

#include "api/comm.h"

covey_request *cv_call_prepare(covey_comm *comm, covey_request *on_stack, bool blocking)
{
    /* It was waiting for the lock when another thread began to close. */
    if (CV_UNLIKELY(comm->job.engine.leaving)) {
        cv_error_set(cv_last_error(), COVEY_ERR_ABORTED, COVEY_NO_PEER,
                     "the communicator was closed");
        return NULL;
    }
    if (CV_UNLIKELY(comm->job.engine.request_count >= CV_MAX_REQUESTS)) {
        cv_error_set(cv_last_error(), COVEY_ERR_RESOURCE, COVEY_NO_PEER,
                     "%d requests are pending, which is the limit", CV_MAX_REQUESTS);
        return NULL;
    }
    covey_request *operation = blocking ? on_stack : malloc(sizeof *operation);
    if (!operation) {
        cv_error_set(cv_last_error(), COVEY_ERR_RESOURCE, COVEY_NO_PEER, "out of memory");
        return NULL;
    }
    operation->comm = comm;
    return operation;
}

static covey_status await_result(covey_request *operation)
{
    cv_request *core = &operation->core;
    if (!core->done)
        cv_driver_wait(&operation->comm->driver, &core->done);
    if (CV_UNLIKELY(core->error.status != COVEY_OK))
        *cv_last_error() = core->error;
    return core->error.status;
}

covey_status cv_call_finish(covey_request *operation, covey_request **handle)
{
    covey_comm *comm = operation->comm;
    covey_status status = COVEY_OK;
    cv_engine_advance(&comm->job.engine);
    if (handle) {
        comm->holds++;
        *handle = operation;
    } else {
        status = await_result(operation);
    }
    cv_driver_leave(&comm->driver);
    return status;
}

covey_status covey_wait(covey_request *request)
{
    if (!request)
        return cv_bad_argument("covey_wait: request is NULL");
    covey_comm *comm = request->comm;
    cv_driver_enter(&comm->driver);
    covey_status status = await_result(request);
    cv_comm_release(comm);
    free(request);
    return status;
}
