/* Segments: memory that one process publishes and others of its host fetch. Needs the job's lock.
 */
#ifndef CV_LINK_SHM_SEGMENT_H
#define CV_LINK_SHM_SEGMENT_H

#include "link/shm/shm.h"

/* As in cv_sharing_ops. */
CV_MUST_USE covey_status cv_shm_publish(cv_link *link, uint64_t label, size_t bytes,
                                        cv_segment **published, cv_error *error);
void cv_shm_retract(cv_link *link, cv_segment *visible);
CV_MUST_USE covey_status cv_shm_fetch(cv_link *link, const cv_address *owner, uint64_t label,
                                      size_t bytes, cv_error *error);
void cv_shm_release(cv_link *link, cv_segment *visible);

/* Answers a call that asks for a segment, or leaves it on hold until that is published. */
void cv_shm_accept_fetch(cv_call *call);

#endif
