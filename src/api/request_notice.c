#include "api/request_notice.h"

#include "api/request.h"
#include "os/beacon.h"

void cv_notices_init(cv_notices *notices)
{
    *notices = (cv_notices){.idle = true};
    cv_workers_init(&notices->thread, "covey-done", 1);
}

void cv_notices_close(cv_notices *notices, cv_driver *driver)
{
    cv_driver_wait(driver, &notices->idle);
    notices->closed = true;
    cv_workers_destroy(&notices->thread);
    if (notices->has_beacon)
        cv_beacon_close(notices->beacon);
    notices->has_beacon = false;
}

void cv_notices_announce(covey_request *request)
{
    cv_notices *notices = &request->runtime->notices;
    if (notices->has_beacon && !notices->lit)
        cv_beacon_light(notices->beacon);
    notices->lit = true;
    if (request->done)
        cv_workers_queue(&notices->thread, &request->work);
}

/* ---- Callbacks ------------------------------------------------------------------------------- */

static void run_callback(cv_duty *work)
{
    covey_request *request = CV_CONTAINER(work, covey_request, work);
    cv_runtime *runtime = request->runtime;
    request->done(request->context, cv_call_result(request));

    cv_driver_enter(&runtime->driver);
    runtime->notices.idle = --runtime->notices.callbacks == 0;
    runtime->job.engine.signals++;
    cv_call_release(request);
}

static covey_status enlist(covey_request *request, covey_done_fn done, void *context)
{
    cv_notices *notices = &request->runtime->notices;
    if (request->done)
        return cv_bad_argument("covey_when_done: request has a callback already");
    if (notices->callbacks >= CV_MAX_REQUESTS) {
        return cv_fail(cv_last_error(), COVEY_ERR_RESOURCE,
                       "%d callbacks are pending, which is the limit", CV_MAX_REQUESTS);
    }
    CV_TRY(cv_workers_prepare(&notices->thread, cv_last_error()));
    notices->callbacks++;
    notices->idle = false;
    request->done = done;
    request->context = context;
    request->work.run = run_callback;
    if (request->core->done)
        cv_workers_queue(&notices->thread, &request->work);
    return COVEY_OK;
}

covey_status covey_when_done(covey_request *request, covey_done_fn done, void *context)
{
    if (!request || !done)
        return cv_bad_argument("covey_when_done: %s is NULL", request ? "done" : "request");
    cv_runtime *runtime = request->runtime;
    CV_TRY(cv_runtime_refuse_inherited(runtime));
    cv_driver_enter(&runtime->driver);
    bool closed = runtime->notices.closed;
    covey_status status = closed ? COVEY_OK : enlist(request, done, context);
    cv_driver_leave(&runtime->driver);
    if (closed) {
        done(context, cv_call_result(request));
        covey_wait(request);
    }
    return status;
}

/* ---- The descriptor -------------------------------------------------------------------------- */

static covey_status open_beacon(cv_notices *notices)
{
    if (notices->has_beacon)
        return COVEY_OK;
    CV_TRY(cv_beacon_open(&notices->beacon, cv_last_error()));
    notices->has_beacon = true;
    if (notices->lit)
        cv_beacon_light(notices->beacon);
    return COVEY_OK;
}

covey_status covey_event_fd(covey_comm *comm, int *fd)
{
    if (!comm || !fd)
        return cv_bad_argument("covey_event_fd: %s is NULL", comm ? "fd" : "comm");
    cv_runtime *runtime = comm->runtime;
    CV_TRY(cv_runtime_refuse_inherited(runtime));
    cv_driver_enter(&runtime->driver);
    covey_status status = open_beacon(&runtime->notices);
    *fd = status == COVEY_OK ? runtime->notices.beacon.fd : -1;
    cv_driver_leave(&runtime->driver);
    return status;
}

covey_status covey_event_clear(covey_comm *comm)
{
    if (!comm)
        return cv_bad_argument("covey_event_clear: comm is NULL");
    cv_notices *notices = &comm->runtime->notices;
    CV_TRY(cv_runtime_refuse_inherited(comm->runtime));
    cv_driver_enter(&comm->runtime->driver);
    if (notices->has_beacon && notices->lit)
        cv_beacon_put_out(notices->beacon);
    notices->lit = false;
    cv_driver_leave(&comm->runtime->driver);
    return COVEY_OK;
}
