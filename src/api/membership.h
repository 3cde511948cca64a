/* What the calls that change a job's members share with covey_init and with the listener. */
#ifndef CV_API_MEMBERSHIP_H
#define CV_API_MEMBERSHIP_H

#include "api/comm.h"

/*
 * Inside the driver. Makes the communicator of a group that a decree has formed, once its ranks
 * have agreed on their boards; if they cannot, it is a broken one. Takes both groups over. An abort
 * or a close of `predecessor`, which may be NULL, cuts the wait short.
 */
CV_MUST_USE covey_status cv_membership_settle(cv_runtime *runtime, cv_group *group,
                                              cv_group *scaffold, cv_group *predecessor,
                                              covey_comm **comm, cv_error *error);

/* Inside the driver: recovers `group`, or collects the successor that the library has made. */
CV_MUST_USE covey_status cv_membership_recover(cv_runtime *runtime, cv_group *group,
                                               covey_comm **next, cv_error *error);

#endif
