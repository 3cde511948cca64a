/* A joiner's way into a running job: it knocks at one member after another until it is admitted. */
#ifndef CV_MEMBER_JOINER_H
#define CV_MEMBER_JOINER_H

#include "member/job.h"

/* Takes the place of formation's gathers, and ends `job->formation.request` as they would. It keeps
 * its own deadlines: `timeout` to reach a member, and `late_timeout` for a resize. */
void cv_joiner_start(cv_job *job, const cv_address *members, int count);

/* Hangs up, without failing formation. Harmless if there is no joiner. */
void cv_joiner_stop(cv_job *job);

/* Whether a member has answered, and it now waits there for a resize. */
bool cv_joiner_is_in_lobby(const cv_job *job);

void cv_joiner_tick(cv_job *job);

#endif
