/* The asking side of an inspection: an engine of its own, which never becomes a member. */
#ifndef CV_MEMBER_INSPECTOR_H
#define CV_MEMBER_INSPECTOR_H

#include "engine/dial.h"
#include "member/job.h"

typedef struct cv_findings cv_findings;

typedef struct cv_inspector {
    cv_engine engine;
    cv_time deadline;
    cv_dial *dial;
    cv_conn *conn;
    cv_findings *findings; /* NULL until the census has come */
    bool done;
    cv_error error; /* what follows "cannot inspect ADDRESS: " */
} cv_inspector;

/* Asks the first of `config->seeds` to answer. It must not move afterwards. */
void cv_inspector_start(cv_inspector *inspector, const cv_job_config *config, cv_time limit);

/* Destroys it. If it is done and has not failed, the caller gets `*inspection`. */
CV_MUST_USE covey_status cv_inspector_finish(cv_inspector *inspector, covey_inspection **inspection,
                                             cv_error *error);

#endif
