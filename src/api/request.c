#include "api/request.h"

#include <stdlib.h>

void *cv_call_enter(covey_comm *comm, void *on_stack, size_t bytes, covey_request **request)
{
    cv_runtime *runtime = comm->runtime;
    cv_driver_enter(&runtime->driver);
    /* It was waiting for the lock when another thread began to close. */
    if (CV_UNLIKELY(runtime->job.engine.leaving)) {
        cv_error_set(cv_last_error(), COVEY_ERR_ABORTED, COVEY_NO_PEER,
                     "the communicator was closed");
        return NULL;
    }
    if (CV_UNLIKELY(runtime->job.engine.request_count >= CV_MAX_REQUESTS)) {
        cv_error_set(cv_last_error(), COVEY_ERR_RESOURCE, COVEY_NO_PEER,
                     "%d requests are pending, which is the limit", CV_MAX_REQUESTS);
        return NULL;
    }
    covey_request *handle = request ? malloc(bytes) : on_stack;
    if (!handle) {
        cv_error_set(cv_last_error(), COVEY_ERR_RESOURCE, COVEY_NO_PEER, "out of memory");
        return NULL;
    }
    handle->runtime = runtime;
    return handle;
}

covey_status cv_call_give_up(covey_comm *comm)
{
    cv_driver_leave(&comm->runtime->driver);
    return cv_last_error()->status;
}

static covey_status await_result(covey_request *handle)
{
    cv_request *core = handle->core;
    if (!core->done)
        cv_driver_wait(&handle->runtime->driver, &core->done);
    if (CV_UNLIKELY(core->error.status != COVEY_OK))
        *cv_last_error() = core->error;
    return core->error.status;
}

covey_status cv_call_finish(covey_request *handle, cv_request *core, covey_request **request)
{
    cv_runtime *runtime = handle->runtime;
    covey_status status = COVEY_OK;
    handle->core = core;
    cv_engine_advance(&runtime->job.engine);
    if (request) {
        runtime->holds++;
        *request = handle;
    } else {
        status = await_result(handle);
    }
    cv_driver_leave(&runtime->driver);
    return status;
}

covey_status covey_wait(covey_request *request)
{
    if (!request)
        return cv_bad_argument("covey_wait: request is NULL");
    cv_driver_enter(&request->runtime->driver);
    covey_status status = await_result(request);
    cv_runtime_release(request->runtime);
    free(request);
    return status;
}
