/* The one table that picks an algorithm, and the `algorithm` setting that overrides it. */
#ifndef CV_COLL_SELECT_H
#define CV_COLL_SELECT_H

#include "coll/allreduce.h"

/* Fills in `forced` for every kind of collective. */
CV_MUST_USE covey_status cv_select_parse(const char *setting, cv_forced forced[CV_COLLECTIVE_KINDS],
                                         cv_error *error);

const cv_recipe *cv_select_recipe(const cv_site *site, cv_collective_kind kind);

/* Sets `on_host` and `among_hosts`, for the strategy's layout and blocks of `bytes`. */
void cv_select_algorithms(cv_strategy *strategy, unsigned kind, const cv_forced *forced,
                          size_t bytes);

cv_strategy cv_select_allreduce(const cv_layout *layout, const cv_forced *forced, size_t count,
                                size_t element, bool average);

/* Plans an allreduce's slice of `count` elements. */
void cv_select_plan(cv_plan *plan, const cv_layout *layout, const cv_strategy *strategy,
                    size_t count);

#endif
