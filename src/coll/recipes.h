/* How the collectives other than allreduce turn the table's choice into a strategy. */
#ifndef CV_COLL_RECIPES_H
#define CV_COLL_RECIPES_H

#include "coll/recipe.h"

/* Each also serves its exclusive or variable-count form, if that has none of its own. */
extern const cv_recipe cv_broadcast_recipe, cv_reduce_recipe, cv_scan_recipe,
    cv_reduce_scatter_recipe, cv_allgather_recipe, cv_alltoall_recipe, cv_alltoallv_recipe,
    cv_gather_recipe, cv_scatter_recipe;

#endif
