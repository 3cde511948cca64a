#include "api/request.h"

#include "engine/transfer.h"
#include "os/clock.h"

static _Thread_local double patience;

/* If not, the thread's error says why. */
static inline bool may_start(const covey_comm *comm)
{
    const cv_runtime *runtime = comm->runtime;
    /* From a callback, or a thread that was waiting for the lock when the close began. */
    if (CV_UNLIKELY(runtime->closing | comm->closing)) {
        cv_error_set(cv_last_error(), COVEY_ERR_ABORTED, COVEY_NO_PEER,
                     "the communicator was closed");
        return false;
    }
    if (CV_UNLIKELY(comm->group->aborted)) {
        *cv_last_error() = comm->group->abort_cause;
        cv_group_entitle(comm->group, cv_last_error());
        return false;
    }
    if (CV_UNLIKELY(runtime->job.engine.request_count >= CV_MAX_REQUESTS)) {
        cv_error_set(cv_last_error(), COVEY_ERR_RESOURCE, COVEY_NO_PEER,
                     "%d requests are pending, which is the limit", CV_MAX_REQUESTS);
        return false;
    }
    return true;
}

static inline void *find_room(cv_runtime *runtime, void *on_stack, size_t bytes,
                              covey_request **request)
{
    covey_request *handle = request ? cv_pool_get(&runtime->requests, bytes) : on_stack;
    if (!handle) {
        cv_error_set(cv_last_error(), COVEY_ERR_RESOURCE, COVEY_NO_PEER, "out of memory");
        return NULL;
    }
    handle->runtime = runtime;
    handle->bytes = bytes;
    return handle;
}

void *cv_call_enter(covey_comm *comm, void *on_stack, size_t bytes, covey_request **request)
{
    cv_runtime *runtime = comm->runtime;
    if (cv_runtime_refuse_inherited(runtime) != COVEY_OK)
        return NULL;
    cv_driver_enter(&runtime->driver);
    return may_start(comm) ? find_room(runtime, on_stack, bytes, request) : NULL;
}

/* Small sends read nothing, so the news that lifts the bar may be waiting on the link. */
CV_APART static bool may_send_after_a_turn(covey_comm *comm, int rank, uint64_t tag)
{
    cv_driver_turn(&comm->runtime->driver);
    if (!may_start(comm))
        return false;
    if (!cv_send_is_barred(comm->group, rank))
        return true;
    cv_send_explain_bar(comm->group, rank, tag, cv_last_error());
    return false;
}

void *cv_call_enter_to_send(covey_comm *comm, int rank, uint64_t tag, void *on_stack, size_t bytes,
                            covey_request **request)
{
    cv_runtime *runtime = comm->runtime;
    if (cv_runtime_refuse_inherited(runtime) != COVEY_OK)
        return NULL;
    cv_driver_enter(&runtime->driver);
    if (!may_start(comm) ||
        (cv_send_is_barred(comm->group, rank) && !may_send_after_a_turn(comm, rank, tag)))
        return NULL;
    return find_room(runtime, on_stack, bytes, request);
}

covey_status cv_call_give_up(covey_comm *comm)
{
    if (!cv_runtime_is_inherited(comm->runtime))
        cv_driver_leave(&comm->runtime->driver);
    return cv_last_error()->status;
}

static covey_status await_result(covey_request *handle)
{
    cv_request *core = handle->core;
    if (!core->done)
        cv_driver_wait(&handle->runtime->driver, &core->done);
    return cv_call_result(handle);
}

static void on_ended(cv_request *core)
{
    covey_request *handle = core->observer_context;
    if (handle->awaited)
        *handle->awaited = true;
    cv_notices_announce(handle);
}

static cv_time deadline_in(double seconds)
{
    double span = seconds * (double)CV_SECOND;
    return span < (double)CV_NEVER / 2 ? cv_clock_now() + (cv_time)span : CV_NEVER;
}

/* Whether a call that was given a request has ended within its thread's patience. */
static bool outwaited(covey_request *handle)
{
    const bool *done = &handle->core->done;
    double seconds = patience;
    handle->polled = seconds > 0;
    if (handle->polled && !*done)
        cv_driver_wait_until(&handle->runtime->driver, done, deadline_in(seconds), false);
    return handle->polled && *done;
}

static void hand_out(covey_request *handle)
{
    cv_request *core = handle->core;
    handle->runtime->holds++;
    handle->awaited = NULL;
    handle->done = NULL;
    core->observer = on_ended;
    core->observer_context = handle;
    if (core->done)
        on_ended(core);
    else
        cv_driver_hand_over(&handle->runtime->driver);
}

covey_status cv_call_finish(covey_request *handle, cv_request *core, covey_request **request)
{
    cv_runtime *runtime = handle->runtime;
    covey_status status = COVEY_OK;
    handle->core = core;
    cv_engine_advance(&runtime->job.engine);
    if (!request) {
        status = await_result(handle);
    } else if (outwaited(handle)) {
        status = cv_call_result(handle);
        cv_pool_put(&runtime->requests, handle, handle->bytes);
        *request = NULL;
    } else {
        hand_out(handle);
        *request = handle;
    }
    cv_driver_leave(&runtime->driver);
    return status;
}

void cv_call_release(covey_request *handle)
{
    cv_runtime *runtime = handle->runtime;
    cv_pool_put(&runtime->requests, handle, handle->bytes);
    cv_runtime_release(runtime);
}

/* ---- The public calls ------------------------------------------------------------------------ */

double covey_set_patience(double seconds)
{
    double last = patience;
    patience = seconds > 0 ? seconds : 0;
    return last;
}

/* Also leaves the driver. */
static covey_status collect(covey_request *request)
{
    covey_status status = await_result(request);
    cv_call_release(request);
    return status;
}

covey_status covey_wait(covey_request *request)
{
    if (!request)
        return cv_bad_argument("covey_wait: request is NULL");
    CV_TRY(cv_runtime_refuse_inherited(request->runtime));
    cv_driver_enter(&request->runtime->driver);
    return collect(request);
}

covey_status covey_test(covey_request *request, int *done)
{
    if (done)
        *done = 0;
    if (!request || !done)
        return cv_bad_argument("covey_test: %s is NULL", request ? "done" : "request");
    cv_driver *driver = &request->runtime->driver;
    CV_TRY(cv_runtime_refuse_inherited(request->runtime));
    cv_driver_enter(driver);
    if (!request->core->done)
        cv_driver_turn(driver);
    *done = request->core->done;
    if (*done)
        return collect(request);
    cv_driver_hand_over(driver);
    cv_driver_leave(driver);
    return COVEY_OK;
}

covey_status covey_wait_all(covey_request **requests, size_t count)
{
    if (!requests && count > 0)
        return cv_bad_argument("covey_wait_all: requests is NULL, but count is %zu", count);
    cv_error first;
    first.status = COVEY_OK;
    for (size_t i = 0; i < count; i++) {
        if (requests[i] && covey_wait(requests[i]) != COVEY_OK && first.status == COVEY_OK)
            first = *cv_last_error();
        requests[i] = NULL;
    }
    if (first.status != COVEY_OK)
        *cv_last_error() = first;
    return first.status;
}

/* `*runtime` is NULL if every entry is. */
static covey_status find_job(const char *call, covey_request *const *requests, size_t count,
                             cv_runtime **runtime)
{
    *runtime = NULL;
    if (!requests && count > 0)
        return cv_bad_argument("%s: requests is NULL, but count is %zu", call, count);
    for (size_t i = 0; i < count; i++) {
        if (requests[i] && *runtime && requests[i]->runtime != *runtime)
            return cv_bad_argument(
                "%s: requests[%zu] is of another job or rank than those before it", call, i);
        if (requests[i])
            *runtime = requests[i]->runtime;
    }
    return COVEY_OK;
}

static size_t first_ended(covey_request *const *requests, size_t count)
{
    size_t index = 0;
    while (index < count && !(requests[index] && requests[index]->core->done))
        index++;
    return index;
}

static void set_awaited(covey_request *const *requests, size_t count, bool *flag)
{
    for (size_t i = 0; i < count; i++) {
        if (requests[i])
            requests[i]->awaited = flag;
    }
}

covey_status covey_wait_any(covey_request **requests, size_t count, size_t *index)
{
    if (!index)
        return cv_bad_argument("covey_wait_any: index is NULL");
    *index = count;
    cv_runtime *runtime;
    CV_TRY(find_job(__func__, requests, count, &runtime));
    if (!runtime)
        return COVEY_OK;

    CV_TRY(cv_runtime_refuse_inherited(runtime));
    cv_driver_enter(&runtime->driver);
    while ((*index = first_ended(requests, count)) == count) {
        bool ended = false;
        set_awaited(requests, count, &ended);
        cv_driver_wait(&runtime->driver, &ended);
        set_awaited(requests, count, NULL);
    }
    covey_request *request = requests[*index];
    requests[*index] = NULL;
    return collect(request);
}

/* With at least one request, none of which has ended. */
static void wait_a_while(cv_driver *driver, covey_request *const *requests, size_t count,
                         double seconds)
{
    cv_time deadline = deadline_in(seconds);
    bool resumed = true;
    for (size_t i = 0; i < count; i++) {
        if (requests[i]) {
            resumed &= requests[i]->polled;
            requests[i]->polled = true;
        }
    }
    if (count == 1) {
        cv_driver_wait_until(driver, &requests[0]->core->done, deadline, resumed);
        return;
    }
    bool ended = false;
    set_awaited(requests, count, &ended);
    cv_driver_wait_until(driver, &ended, deadline, resumed);
    set_awaited(requests, count, NULL);
}

covey_status covey_poll(covey_request *const *requests, size_t count, double seconds, size_t *index)
{
    if (!index)
        return cv_bad_argument("covey_poll: index is NULL");
    *index = count;
    if (!(seconds >= 0))
        return cv_bad_argument("covey_poll: seconds is %g, not 0 or more", seconds);
    cv_runtime *runtime;
    CV_TRY(find_job(__func__, requests, count, &runtime));
    if (!runtime)
        return COVEY_OK;

    CV_TRY(cv_runtime_refuse_inherited(runtime));
    cv_driver *driver = &runtime->driver;
    cv_driver_enter(driver);
    if ((*index = first_ended(requests, count)) == count) {
        if (seconds > 0)
            wait_a_while(driver, requests, count, seconds);
        else
            cv_driver_turn(driver);
        *index = first_ended(requests, count);
    }
    covey_status status = COVEY_OK;
    if (*index < count)
        status = cv_call_result(requests[*index]);
    else
        cv_driver_hand_over(driver);
    cv_driver_leave(driver);
    return status;
}

covey_status covey_cancel(covey_request *request)
{
    if (!request)
        return cv_bad_argument("covey_cancel: request is NULL");
    cv_error why;
    cv_error_set(&why, COVEY_ERR_ABORTED, COVEY_NO_PEER, "it was cancelled");
    cv_driver *driver = &request->runtime->driver;
    CV_TRY(cv_runtime_refuse_inherited(request->runtime));
    cv_driver_enter(driver);
    if (!request->core->done) {
        cv_request_cancel(request->core, &why);
        cv_driver_turn(driver); /* tells the other ranks */
    }
    cv_driver_leave(driver);
    return COVEY_OK;
}
