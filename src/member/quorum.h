/* The rule that says which members may decide for the job. */
#ifndef CV_MEMBER_QUORUM_H
#define CV_MEMBER_QUORUM_H

#include "base/settings.h"

typedef struct cv_headcount {
    uint32_t size; /* of the view */
    uint32_t ayes;
    uint32_t excused; /* known to have exited; none of them is among the ayes */
    bool has_first;   /* the view's first member is among the ayes */
} cv_headcount;

bool cv_quorum_reached(cv_quorum_rule rule, const cv_headcount *tally);

#endif
