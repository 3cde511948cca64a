/* What becomes of a group's requests and transfers when it is aborted or closed, here or by a peer.
 * Remote calls belong to the job, so their traffic is left alone. */
#ifndef CV_ENGINE_ENDING_H
#define CV_ENGINE_ENDING_H

#include "engine/transfer.h"

/* Ends its requests with `why`, and drops the messages that wait for it, refunding their credit. */
void cv_group_end_all(cv_group *group, const cv_error *why);

/* Notes that `peer` has closed it, and fails the users' transfers that needed more of that peer.
 * Whole messages that it has delivered can still be received. */
void cv_group_depart(cv_group *group, cv_peer *peer, cv_presence presence);

#endif
