/* Getting the segment for a derived communicator's board: on each host, its first rank publishes
 * one and the others fetch it. */
#ifndef CV_MEMBER_MAPPING_H
#define CV_MEMBER_MAPPING_H

#include "member/job.h"

typedef struct cv_mapping {
    cv_request request; /* of a fetch; it fails if there is no segment */
    cv_list node;
    cv_group *group;
    uint64_t label;
    int seats, leader;   /* on this host */
    cv_segment *segment; /* until the board takes it */
} cv_mapping;

/* Returns whether two ranks of `group` share any host, which all its ranks answer alike. */
bool cv_mapping_init(cv_mapping *mapping, cv_group *group);

/* Does nothing on a rank that does not lead a host of several. */
CV_MUST_USE covey_status cv_mapping_publish(cv_mapping *mapping, cv_error *error);

/* Starts the request, which ends at once on a rank that has nothing to fetch. */
void cv_mapping_fetch(cv_mapping *mapping);

/* Makes the group's board, if there is a segment. */
CV_MUST_USE covey_status cv_mapping_seat(cv_mapping *mapping, cv_error *error);

/* When no rank will fetch any more. Unless `agreed`, the group does without its board. */
void cv_mapping_finish(cv_mapping *mapping, bool agreed);

/* The engine's hook. */
void cv_mapping_on_fetched(cv_engine *engine, uint64_t label, cv_segment *segment,
                           const char *detail);

#endif
