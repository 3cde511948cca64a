/*
 * Who is still there. Each rank monitors its nearest neighbours in the view, and any rank that it
 * has been waiting for, by asking for heartbeats. What follows a silence is up to suspicion.h.
 */
#ifndef CV_MEMBER_LIVENESS_H
#define CV_MEMBER_LIVENESS_H

#include "member/job.h"

/* With two, news still gets past a rank that has just died. */
#define CV_MONITORS_PER_SIDE 2

/* Picks the monitors for the present view, and dials them. */
CV_MUST_USE covey_status cv_liveness_start(cv_job *job, cv_error *error);

/* Comes last in a tick. */
void cv_liveness_tick(cv_job *job);

bool cv_liveness_on_notice(cv_engine *engine, cv_peer *peer, const cv_arrival *notice);

#endif
