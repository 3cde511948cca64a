/* Exposed memory, and the owner's side of the puts and gets that name it. */
#ifndef CV_RPC_REGION_H
#define CV_RPC_REGION_H

#include "rpc/rpc.h"

typedef struct cv_region {
    uint64_t id; /* from 1, and never given twice */
    cv_buffer memory;
    unsigned access;
} cv_region;

CV_MUST_USE covey_status cv_region_expose(cv_rpc *rpc, cv_buffer memory, unsigned access,
                                          uint64_t *id, cv_error *error);

/* Fails the accesses in progress, and stops all use of the memory. False if there is no such id. */
bool cv_region_unexpose(cv_rpc *rpc, uint64_t id);
void cv_regions_unexpose(cv_rpc *rpc);

/* Finds the `part` that an access names, or says why it is refused. Any flag of `access` will do.
 */
CV_MUST_USE covey_status cv_region_locate(const cv_rpc *rpc, const covey_remote *place,
                                          uint64_t bytes, unsigned access, cv_buffer *part,
                                          cv_error *error);

/* For the task. The first returns whether the message was well formed. */
bool cv_region_on_aim(cv_partner *partner, const cv_frame *frame);
void cv_region_on_access(cv_partner *partner, const cv_frame *frame);
void cv_region_answer_puts(cv_partner *partner);

#endif
