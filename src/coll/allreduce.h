/* The allreduce algorithms, one to a file. A barrier is an allreduce of nothing. */
#ifndef CV_COLL_ALLREDUCE_H
#define CV_COLL_ALLREDUCE_H

#include "coll/layout.h"

/* Between hosts: plans out = the reduction of `in` over a team of two or more. `in` may be `out`.
 */
typedef void cv_across_fn(cv_plan *plan, const cv_team *team, cv_place in, cv_place out,
                          size_t count);

cv_across_fn cv_allreduce_doubling;
cv_across_fn cv_allreduce_halving;
cv_across_fn cv_allreduce_ring;

/* How one call is run. It depends on nothing that differs between ranks. */
typedef struct cv_strategy {
    cv_across_fn *across; /* NULL on one host */
    int owners;      /* seats per host that each reduce a shard; 0: every seat reduces it all */
    size_t slice;    /* elements */
    unsigned window; /* slices that run at once */
    bool average;
} cv_strategy;

/* Within a host. These plan a whole slice, from CV_AREA_SEND to CV_AREA_RECV. */
void cv_allreduce_direct(cv_plan *plan, const cv_layout *layout, const cv_strategy *strategy,
                         size_t count);
void cv_allreduce_sharded(cv_plan *plan, const cv_layout *layout, const cv_strategy *strategy,
                          size_t count);

#endif
