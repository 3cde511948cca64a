#include "engine/request.h"

#include "engine/cables.h"

#define SOONEST_LOOK (50 * CV_MICROSECOND)
#define LATEST_LOOK (500 * CV_MICROSECOND)

void cv_request_explain(cv_request *request)
{
    cv_cables_explain(request->engine, &request->error);
    if (request->group)
        cv_group_entitle(request->group, &request->error);
}

void cv_request_look_again(cv_request *request)
{
    cv_engine *engine = request->engine;
    cv_time waited = request->waiting_since ? engine->now - request->waiting_since : 0;
    cv_engine_tick_at(engine, engine->now + cv_min(SOONEST_LOOK + waited / 16, LATEST_LOOK));
}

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
