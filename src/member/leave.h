/*
 * Leaving in good order (cv_job_leave). A rank says goodbye to a peer only when that peer has
 * acknowledged everything else, so the goodbye overtakes nothing; and the goodbye carries the
 * rank's own last acknowledgements, which it might overtake.
 */
#ifndef CV_MEMBER_LEAVE_H
#define CV_MEMBER_LEAVE_H

#include "member/job.h"

/* Returns whether it was well formed. */
bool cv_leave_on_goodbye(cv_job *job, cv_peer *peer, const cv_arrival *goodbye);

#endif
