/* The allreduce algorithms, one to a file. A barrier is an allreduce of nothing. */
#ifndef CV_COLL_ALLREDUCE_H
#define CV_COLL_ALLREDUCE_H

#include "coll/recipe.h"

extern const cv_recipe cv_allreduce_recipe;

cv_across_fn cv_allreduce_doubling;
cv_across_fn cv_allreduce_halving;
cv_across_fn cv_allreduce_pairwise;
cv_across_fn cv_allreduce_ring;

/* Within a host. These plan a whole slice, from CV_AREA_SEND to CV_AREA_RECV. */
void cv_allreduce_direct(cv_plan *plan, const cv_layout *layout, const cv_strategy *strategy,
                         size_t count);
void cv_allreduce_sharded(cv_plan *plan, const cv_layout *layout, const cv_strategy *strategy,
                          size_t count);

#endif
