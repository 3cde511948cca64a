/* The recipe of allreduce and barrier. */
#include "coll/select.h"

static cv_strategy choose(const cv_site *site, const cv_collective *call)
{
    const cv_signature *signature = &call->signature;
    cv_forced forced = site->forced[CV_ALLREDUCE];
    const cv_layout *layout = forced.flat ? &site->flat : &site->layout;
    size_t element = cv_collective_element(call);
    bool average = signature->op == COVEY_AVG;
    cv_strategy strategy = cv_select_allreduce(layout, &forced, signature->count, element, average);
    if (!cv_collective_ordered(call) || strategy.owners == 0)
        return strategy;

    /* Shards and rings start each sum at another rank. */
    strategy = cv_select_allreduce(&site->flat, &forced, signature->count, element, average);
    if (strategy.across != cv_allreduce_ring && strategy.across != cv_allreduce_pairwise)
        return strategy;
    forced.across = CV_ALGORITHM_HALVING;
    return cv_select_allreduce(&site->flat, &forced, signature->count, element, average);
}

static void plan_slice(cv_plan *plan, const cv_strategy *strategy, const cv_collective *call,
                       cv_range part)
{
    (void)call;
    cv_select_plan(plan, strategy->layout, strategy, part.count);
}

const cv_recipe cv_allreduce_recipe = {choose, plan_slice};
