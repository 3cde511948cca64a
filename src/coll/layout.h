/* How a communicator's ranks lie on hosts, as the algorithms need it. */
#ifndef CV_COLL_LAYOUT_H
#define CV_COLL_LAYOUT_H

#include "coll/plan.h"

typedef struct cv_layout {
    /* The same on every rank, so selection may depend on them. */
    int hosts;
    int fewest_seats, most_seats;
    size_t segment;

    int seats, seat; /* on this host */

    /* The rank in this one's seat on each host. Whole only if seat < fewest_seats. */
    cv_team peers;
} cv_layout;

CV_MUST_USE covey_status cv_layout_init(cv_layout *layout, const cv_group *group, cv_error *error);
void cv_layout_free(cv_layout *layout);

#endif
