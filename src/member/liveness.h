/*
 * Who is still there. Each rank monitors its nearest neighbours in rank order, and any rank that it
 * has been waiting for, by asking for heartbeats. A rank that has exited or stays silent for
 * `dead_after` gets a verdict, which every rank passes on over its open control flows.
 */
#ifndef CV_MEMBER_LIVENESS_H
#define CV_MEMBER_LIVENESS_H

#include "member/job.h"

/* Picks the monitors and dials them. */
CV_MUST_USE covey_status cv_liveness_start(cv_job *job, cv_error *error);

void cv_liveness_tick(cv_job *job);
bool cv_liveness_on_notice(cv_engine *engine, cv_peer *peer, const cv_arrival *notice);
void cv_liveness_on_unreachable(cv_engine *engine, cv_peer *peer, cv_doubt doubt,
                                const cv_error *why);

/* Ends this rank, which the others have given up for the reason in `verdict`. */
void cv_liveness_accept_eviction(cv_engine *engine, const cv_error *verdict);

#endif
