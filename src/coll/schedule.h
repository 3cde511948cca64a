/* The plans of a communicator's latest calls, which are kept since programs repeat theirs. */
#ifndef CV_COLL_SCHEDULE_H
#define CV_COLL_SCHEDULE_H

#include "coll/recipe.h"

#define CV_SCHEDULES_KEPT 4

typedef struct cv_schedule {
    cv_signature key; /* zero if this one is not to be used again */
    bool in_place;

    const cv_recipe *recipe;
    cv_strategy strategy;
    size_t element;
    uint64_t slice_count;
    cv_plan whole, last; /* for every slice but the last, and for that one; not if irregular */

    /* With variable counts, `whole` is the first slice of a call that has these blocks. */
    bool knows_blocks;
    cv_range *blocks; /* sent, then received; by rank */
} cv_schedule;

/* Ready when zeroed. */
typedef struct cv_schedules {
    cv_schedule kept[CV_SCHEDULES_KEPT];
    unsigned oldest;
} cv_schedules;

void cv_schedules_free(cv_schedules *schedules);

/* NULL if memory has run out. */
const cv_schedule *cv_schedule_make(cv_schedules *schedules, const cv_site *site,
                                    const cv_collective *call);

/* Plans it anew, unless it has this call's blocks. NULL if memory has run out. */
const cv_schedule *cv_schedule_refit(cv_schedule *schedule, const cv_site *site,
                                     const cv_collective *call);

static inline const cv_schedule *cv_schedule_for(cv_schedules *schedules, const cv_site *site,
                                                 const cv_collective *call)
{
    for (int i = 0; i < CV_SCHEDULES_KEPT; i++) {
        cv_schedule *kept = &schedules->kept[i];
        if (cv_signature_alike(&kept->key, &call->signature) && kept->in_place == call->in_place)
            return kept->knows_blocks ? cv_schedule_refit(kept, site, call) : kept;
    }
    return cv_schedule_make(schedules, site, call);
}

/* An irregular one, which holds no memory. */
static inline cv_schedule cv_schedule_of(const cv_recipe *recipe, cv_strategy strategy,
                                         size_t element)
{
    strategy.irregular = true;
    return (cv_schedule){.recipe = recipe,
                         .strategy = strategy,
                         .element = element,
                         .slice_count = cv_strategy_slices(&strategy, strategy.extent)};
}

/* Returns false if memory has run out. */
CV_MUST_USE bool cv_schedule_plan(const cv_schedule *schedule, const cv_collective *call,
                                  uint64_t slice, cv_plan *plan);

#endif
