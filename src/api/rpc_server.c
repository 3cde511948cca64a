#include "api/rpc_server.h"

#include "api/runtime.h"

static unsigned shift_count(cv_manner manner)
{
    return manner == CV_SERIAL ? 1 : CV_MAX_WORKERS;
}

static void run_shift(cv_duty *work)
{
    cv_shift *shift = CV_CONTAINER(work, cv_shift, work);
    cv_server *server = shift->server;
    cv_runtime *runtime = server->runtime;
    cv_handler handler;
    cv_driver_enter(&runtime->driver);
    for (covey_call *call; (call = cv_callee_take(&server->rpc, shift->manner, &handler));) {
        runtime->holds++; /* until the call is answered */
        cv_driver_leave(&runtime->driver);
        handler.run(handler.context, call, call->caller, call->argument, call->bytes);
        cv_driver_enter(&runtime->driver);
    }
    shift->busy = false;
    server->idle = --server->busy_shifts == 0;
    runtime->job.engine.signals += runtime->closing;
    cv_driver_leave(&runtime->driver);
}

static void on_call_ready(cv_rpc *rpc, cv_manner manner)
{
    cv_server *server = CV_CONTAINER(rpc, cv_server, rpc);
    for (unsigned i = 0; i < shift_count(manner); i++) {
        cv_shift *shift = &server->shifts[manner][i];
        if (shift->busy)
            continue;
        *shift =
            (cv_shift){.work.run = run_shift, .server = server, .manner = manner, .busy = true};
        server->busy_shifts++;
        server->idle = false;
        cv_workers_queue(&server->workers[manner], &shift->work);
        return;
    }
}

covey_status cv_server_start(cv_server *server, cv_runtime *runtime, cv_error *error)
{
    const covey_options *options = &runtime->options;
    server->runtime = runtime;
    server->idle = true;
    cv_workers_init(&server->workers[CV_SERIAL], "covey-serial", shift_count(CV_SERIAL));
    cv_workers_init(&server->workers[CV_CONCURRENT], "covey-handler", shift_count(CV_CONCURRENT));
    cv_rpc_start(&server->rpc, &runtime->job.engine, on_call_ready);
    for (size_t i = 0; i < options->handler_count; i++)
        CV_TRY(cv_server_set_handler(server, &options->handlers[i], error));
    return COVEY_OK;
}

covey_status cv_server_set_handler(cv_server *server, const cv_handler *handler, cv_error *error)
{
    if (handler->run)
        CV_TRY(cv_workers_prepare(&server->workers[handler->manner], error));
    return cv_callee_set_handler(&server->rpc, handler, error);
}

bool cv_server_in_handler(cv_server *server)
{
    return !server->idle && (cv_workers_include_caller(&server->workers[CV_SERIAL]) ||
                             cv_workers_include_caller(&server->workers[CV_CONCURRENT]));
}

void cv_server_stop(cv_server *server)
{
    cv_rpc_refuse(&server->rpc);
    cv_driver_wait(&server->runtime->driver, &server->idle);
    /* The last shift has left the driver, so no thread needs its lock in order to end. */
    for (int manner = 0; manner < CV_MANNERS; manner++)
        cv_workers_destroy(&server->workers[manner]);
}

covey_status cv_server_close(cv_server *server, cv_error *error)
{
    cv_request *close = &server->rpc.close;
    cv_rpc_close(&server->rpc);
    cv_driver_wait(&server->runtime->driver, &close->done);
    if (close->error.status != COVEY_OK)
        *error = close->error;
    return close->error.status;
}
