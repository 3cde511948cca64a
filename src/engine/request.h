/* An operation that a caller can wait for. Each kind embeds this struct, and ends exactly once. */
#ifndef CV_ENGINE_REQUEST_H
#define CV_ENGINE_REQUEST_H

#include "engine/group.h"

#define CV_MAX_REQUESTS 65536

typedef struct cv_request cv_request;

typedef struct cv_request_ops {
    /* Runs in every tick, to keep the request's deadline. It may end this request alone. */
    void (*tick)(cv_request *request);

    /* Ends the request with `why`, and lets go of its buffers. */
    void (*abort)(cv_request *request, const cv_error *why);

    /* Optional: a caller no longer wants it. It may still run to its end. Without this, `abort`. */
    void (*cancel)(cv_request *request, const cv_error *why);

    /* For the kinds that the journal keeps: fills in `operation` as for a success, and returns
     * the rank in the world that it is waiting for, or COVEY_NO_PEER. */
    int (*describe)(const cv_request *request, cv_operation *operation);
} cv_request_ops;

struct cv_request {
    cv_list node;
    cv_engine *engine;
    const cv_request_ops *ops;
    cv_group *group; /* whose abort or close ends it; NULL if it belongs to the job */
    bool done;

    /* Optional: told of the end. It must not free the request, nor start or end another. */
    void (*observer)(cv_request *request);
    void *observer_context;

    int priority;          /* higher ones get the bulk lane first */
    cv_time limit;         /* how long it may wait without progress; 0: for ever */
    cv_time waiting_since; /* 0 until a tick has found it waiting */
    cv_time began;         /* on the tracer's clock, if there is one */
    cv_error error;        /* only `status` is set on success */
};

static inline void cv_request_start(cv_request *request, cv_engine *engine,
                                    const cv_request_ops *ops, cv_time limit)
{
    request->engine = engine;
    request->ops = ops;
    request->group = NULL;
    request->done = false;
    request->observer = NULL;
    request->priority = 0;
    request->limit = limit;
    request->waiting_since = 0;
    request->error.status = COVEY_OK;
    cv_list_append(&engine->requests, &request->node);
    engine->request_count++;
    cv_engine_tick_soon(engine);
}

/* Adds to its error the devices and the communicator. */
void cv_request_explain(cv_request *request);

/* With whatever `error` holds by now. */
static inline void cv_request_end(cv_request *request)
{
    cv_list_remove(&request->node);
    if (CV_UNLIKELY(request->error.status != COVEY_OK))
        cv_request_explain(request);
    request->engine->request_count--;
    request->engine->signals++;
    request->done = true;
    if (request->observer)
        request->observer(request);
}

/* Harmless if it has ended. */
static inline void cv_request_cancel(cv_request *request, const cv_error *why)
{
    if (!request->done)
        (request->ops->cancel ? request->ops->cancel : request->ops->abort)(request, why);
}

/* For use in a tick: whether it has now waited for its whole limit. */
bool cv_request_overdue(cv_request *request);

/* Before a sleep, for a wait whose end wakes nobody: the longer it has lasted, the later. */
void cv_request_look_again(cv_request *request);

static inline double cv_request_seconds_waited(const cv_request *request)
{
    return cv_seconds(request->engine->now - request->waiting_since);
}

void cv_requests_tick(cv_engine *engine);
void cv_requests_abort(cv_engine *engine, const cv_error *why);

#endif
