/* Writes a request that is ending into the journal, and on a failure logs what led up to it. */
#ifndef CV_ENGINE_HISTORY_H
#define CV_ENGINE_HISTORY_H

#include "engine/request.h"

/* The rare parts of the two below. */
void cv_history_time(cv_request *request);
void cv_history_remark(const cv_request *request);

/* For a request that has just started, and has a `describe`. */
static inline void cv_history_open(cv_request *request)
{
    if (CV_UNLIKELY(request->engine->journal.tracer))
        cv_history_time(request);
}

/* Comes just before its end, once it has been described in the journal's next place. A success
 * adds `bytes` to `total`, unless that is NULL. */
static inline void cv_history_close(const cv_request *request, cv_total *total, uint64_t bytes)
{
    bool failed = request->error.status != COVEY_OK;
    if (!failed && total)
        cv_total_add(total, bytes);
    if (CV_UNLIKELY(failed || request->engine->journal.tracer))
        cv_history_remark(request);
}

/* This rank's totals, and its connections as they are now. */
void cv_history_count(const cv_engine *engine, covey_counters *counters);

#endif
