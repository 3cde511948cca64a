/* The public calls that make, serve and answer remote calls. */
#include "api/rpc.h"

#include <stdlib.h>

#include "api/device.h"
#include "api/request.h"

covey_status cv_check_bytes(const char *call, const char *name, const void *data,
                            const char *length_name, size_t length, size_t most)
{
    if (!data && length > 0)
        return cv_bad_argument("%s: %s is NULL, but %s is %zu", call, name, length_name, length);
    if (length > most)
        return cv_bad_argument("%s: %s is %zu, but the most is %zu", call, length_name, length,
                               most);
    return COVEY_OK;
}

covey_status cv_ask(covey_comm *comm, cv_query query, covey_request **request)
{
    struct {
        covey_request handle;
        cv_question question;
    } on_stack, *operation = cv_call_enter(comm, &on_stack, sizeof on_stack, request);
    if (!operation) {
        cv_query_blame(&query, cv_last_error());
        return cv_call_give_up(comm);
    }
    query.group = comm->group;
    if (query.limit == 0)
        query.limit = comm->group->late_timeout;
    cv_question_ask(&operation->question, &comm->runtime->server.rpc, &query);
    return cv_call_finish(&operation->handle, &operation->question.request, request);
}

covey_status cv_enter_server(covey_comm *comm, const char *call)
{
    CV_TRY(cv_runtime_refuse_inherited(comm->runtime));
    cv_driver_enter(&comm->runtime->driver);
    if (!comm->runtime->closing)
        return COVEY_OK;
    cv_driver_leave(&comm->runtime->driver);
    return cv_fail(cv_last_error(), COVEY_ERR_ABORTED, "%s: the job is closing", call);
}

/* ---- Handlers -------------------------------------------------------------------------------- */

static covey_status describe_handler(const char *call, uint32_t id, covey_handler_fn run,
                                     void *context, unsigned flags, cv_handler *handler)
{
    if (flags & ~COVEY_HANDLER_CONCURRENT)
        return cv_bad_argument("%s: flags is %#x, which has an unknown flag", call, flags);
    *handler = (cv_handler){id, run, context, flags ? CV_CONCURRENT : CV_SERIAL};
    return COVEY_OK;
}

covey_status covey_set_handler(covey_comm *comm, uint32_t id, covey_handler_fn handler,
                               void *context, unsigned flags)
{
    if (!comm)
        return cv_bad_argument("covey_set_handler: comm is NULL");
    cv_handler entry;
    CV_TRY(describe_handler(__func__, id, handler, context, flags, &entry));
    CV_TRY(cv_enter_server(comm, __func__));
    covey_status status = cv_server_set_handler(&comm->runtime->server, &entry, cv_last_error());
    cv_driver_leave(&comm->runtime->driver);
    return status;
}

covey_status covey_options_set_handler(covey_options *options, uint32_t id,
                                       covey_handler_fn handler, void *context, unsigned flags)
{
    if (!options)
        return cv_bad_argument("covey_options_set_handler: options is NULL");
    cv_handler entry;
    CV_TRY(describe_handler(__func__, id, handler, context, flags, &entry));

    size_t index = 0;
    while (index < options->handler_count && options->handlers[index].id != id)
        index++;
    if (!handler) {
        if (index < options->handler_count)
            options->handlers[index] = options->handlers[--options->handler_count];
        return COVEY_OK;
    }
    if (index == CV_OPTION_HANDLERS) {
        return cv_fail(cv_last_error(), COVEY_ERR_RESOURCE,
                       "covey_options_set_handler: the options hold at most %d handlers",
                       CV_OPTION_HANDLERS);
    }
    options->handlers[index] = entry;
    options->handler_count = cv_max(options->handler_count, index + 1);
    return COVEY_OK;
}

/* ---- Answers --------------------------------------------------------------------------------- */

static cv_runtime *runtime_of(const covey_call *call)
{
    return CV_CONTAINER(call->rpc, cv_server, rpc)->runtime;
}

static cv_runtime *enter_for(const covey_call *call)
{
    cv_runtime *runtime = runtime_of(call);
    cv_driver_enter(&runtime->driver);
    return runtime;
}

/* Pushes the answer on, and gives up the call's hold. */
static void leave_answered(cv_runtime *runtime)
{
    if (runtime->driver.engine) {
        cv_engine_advance(runtime->driver.engine);
        cv_driver_hand_over(&runtime->driver);
    }
    cv_runtime_release(runtime);
}

static covey_status fail(covey_call *call, const char *reason, cv_error *error)
{
    cv_runtime *runtime = enter_for(call);
    covey_status status = cv_callee_fail(call, reason, error);
    leave_answered(runtime);
    return status;
}

/* An answer that cannot be given still ends the call: its caller gets the thread's error. */
static covey_status pass_on_error(covey_call *call)
{
    cv_error ignored;
    fail(call, cv_last_error()->text, &ignored);
    return cv_last_error()->status;
}

static covey_status copy_reply(const void *data, size_t bytes, void **block)
{
    CV_TRY(cv_check_bytes("covey_reply", "data", data, "bytes", bytes, COVEY_CALL_MAX));
    if (bytes == 0)
        return COVEY_OK;
    if (!(*block = malloc(bytes)))
        return cv_fail(cv_last_error(), COVEY_ERR_RESOURCE, "no memory for %zu bytes of reply",
                       bytes);
    memcpy(*block, data, bytes);
    return COVEY_OK;
}

covey_status covey_reply(covey_call *call, const void *data, size_t bytes)
{
    if (!call)
        return cv_bad_argument("covey_reply: call is NULL");
    CV_TRY(cv_runtime_refuse_inherited(runtime_of(call)));
    /* Outside the driver, so that a long copy holds nobody up. */
    void *block = NULL;
    if (cv_call_require_host(runtime_of(call), __func__, "data", data, bytes) != COVEY_OK ||
        copy_reply(data, bytes, &block) != COVEY_OK)
        return pass_on_error(call);
    cv_runtime *runtime = enter_for(call);
    covey_status status = cv_callee_reply(call, block, bytes, cv_last_error());
    leave_answered(runtime);
    return status;
}

covey_status covey_reply_error(covey_call *call, const char *reason)
{
    if (!call)
        return cv_bad_argument("covey_reply_error: call is NULL");
    CV_TRY(cv_runtime_refuse_inherited(runtime_of(call)));
    if (reason)
        return fail(call, reason, cv_last_error());
    cv_error_set(cv_last_error(), COVEY_ERR_ARGUMENT, COVEY_NO_PEER,
                 "covey_reply_error: reason is NULL");
    return pass_on_error(call);
}

/* ---- Calls ----------------------------------------------------------------------------------- */

static cv_time limit_of(double seconds)
{
    double nanoseconds = seconds * (double)CV_SECOND;
    if (nanoseconds >= (double)CV_NEVER)
        return CV_NEVER;
    return seconds > 0 ? cv_max((cv_time)nanoseconds, 1) : 0;
}

static covey_status start_call(const char *name, covey_comm *comm, cv_query query, double timeout,
                               covey_request **request)
{
    if (request)
        *request = NULL;
    if (query.reply_bytes)
        *query.reply_bytes = 0;
    if (!comm)
        return cv_bad_argument("%s: comm is NULL", name);
    CV_TRY(cv_check_bytes(name, "data", query.out.base, "bytes", query.out.bytes, COVEY_CALL_MAX));
    CV_TRY(cv_check_bytes(name, "reply", query.in.base, "capacity", query.in.bytes, PTRDIFF_MAX));
    CV_TRY(cv_call_require_host(comm->runtime, name, "data", query.out.base, query.out.bytes));
    CV_TRY(cv_call_require_host(comm->runtime, name, "reply", query.in.base, query.in.bytes));
    if (!(timeout >= 0))
        return cv_bad_argument("%s: timeout is %g, not 0 or more seconds", name, timeout);
    query.kind = CV_RPC_CALL;
    query.limit = limit_of(timeout);
    return cv_ask(comm, query, request);
}

covey_status covey_rpc(covey_comm *comm, int peer, uint32_t id, const void *data, size_t bytes,
                       void *reply, size_t capacity, size_t *reply_bytes, double timeout,
                       covey_request **request)
{
    if (comm && (peer < 0 || peer >= comm->size)) {
        if (request)
            *request = NULL;
        if (reply_bytes)
            *reply_bytes = 0;
        return cv_bad_argument("covey_rpc: peer is %d, but the ranks are 0 to %d", peer,
                               comm->size - 1);
    }
    cv_query query = {.rank = peer,
                      .target = id,
                      .out = cv_buffer_plain(data, bytes),
                      .in = cv_buffer_plain(reply, capacity),
                      .reply_bytes = reply_bytes};
    return start_call(__func__, comm, query, timeout, request);
}

covey_status covey_rpc_member(covey_comm *comm, uint64_t member, uint32_t id, const void *data,
                              size_t bytes, void *reply, size_t capacity, size_t *reply_bytes,
                              double timeout, covey_request **request)
{
    cv_query query = {.rank = COVEY_NO_PEER,
                      .member = member,
                      .target = id,
                      .out = cv_buffer_plain(data, bytes),
                      .in = cv_buffer_plain(reply, capacity),
                      .reply_bytes = reply_bytes};
    return start_call(__func__, comm, query, timeout, request);
}

uint64_t covey_call_member(const covey_call *call)
{
    return call ? call->caller_id : COVEY_NO_MEMBER;
}
