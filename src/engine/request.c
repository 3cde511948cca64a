#include "engine/request.h"

bool cv_request_overdue(cv_request *request)
{
    if (request->waiting_since == 0)
        request->waiting_since = request->engine->now;
    return cv_engine_due(request->engine, cv_deadline(request->waiting_since, request->limit));
}

void cv_requests_tick(cv_engine *engine)
{
    CV_LIST_EACH (node, &engine->requests) {
        cv_request *request = CV_CONTAINER(node, cv_request, node);
        request->ops->tick(request);
    }
}

void cv_requests_abort(cv_engine *engine, const cv_error *why)
{
    while (!cv_list_empty(&engine->requests)) {
        cv_request *request = CV_CONTAINER(engine->requests.next, cv_request, node);
        request->ops->abort(request, why);
    }
}
