/* The one table that picks an algorithm, and the `algorithm` setting that overrides it. */
#ifndef CV_COLL_SELECT_H
#define CV_COLL_SELECT_H

#include "coll/allreduce.h"

#define CV_MAX_WINDOW 8

typedef enum cv_algorithm {
    CV_ALGORITHM_AUTOMATIC,
    CV_ALGORITHM_DIRECT,
    CV_ALGORITHM_SHARDED,
    CV_ALGORITHM_DOUBLING,
    CV_ALGORITHM_HALVING,
    CV_ALGORITHM_RING,
    CV_ALGORITHMS
} cv_algorithm;

typedef struct cv_forced {
    cv_algorithm within, across;
} cv_forced;

CV_MUST_USE covey_status cv_select_parse(const char *setting, cv_forced *forced, cv_error *error);

cv_strategy cv_select_allreduce(const cv_layout *layout, const cv_forced *forced, size_t count,
                                size_t element, bool average);

/* Plans a slice of `count` elements. */
void cv_select_plan(cv_plan *plan, const cv_layout *layout, const cv_strategy *strategy,
                    size_t count);

#endif
