#include "coll/schedule.h"

#include "coll/select.h"

void cv_schedules_free(cv_schedules *schedules)
{
    for (int i = 0; i < CV_SCHEDULES_KEPT; i++) {
        cv_plan_free(&schedules->kept[i].whole);
        cv_plan_free(&schedules->kept[i].last);
    }
}

bool cv_schedule_plan(const cv_schedule *schedule, const cv_collective *call, uint64_t slice,
                      cv_plan *plan)
{
    const cv_strategy *strategy = &schedule->strategy;
    size_t first = slice * strategy->slice;
    size_t left = strategy->learned_extent ? SIZE_MAX : strategy->extent - first;
    cv_range part = {first, cv_min(strategy->slice, left)};
    cv_plan_reset(plan, schedule->element);
    schedule->recipe->plan(plan, strategy, call, part);
    return !plan->failed;
}

const cv_schedule *cv_schedule_make(cv_schedules *schedules, const cv_site *site,
                                    const cv_collective *call)
{
    cv_schedule *schedule = &schedules->kept[schedules->oldest];
    const cv_strategy *strategy = &schedule->strategy;
    schedule->key = (cv_signature){0};
    schedule->recipe =
        cv_select_recipe(site, call->signature.refused ? CV_BARRIER : call->signature.kind);
    schedule->element = cv_collective_element(call);
    schedule->strategy = schedule->recipe->choose(site, call);
    uint64_t last = cv_strategy_slices(strategy, strategy->extent) - 1;
    schedule->slice_count = last + 1;
    if (strategy->irregular)
        return schedule;

    if (last > 0 && !cv_schedule_plan(schedule, call, 0, &schedule->whole))
        return NULL;
    if (!cv_schedule_plan(schedule, call, last, &schedule->last))
        return NULL;
    schedule->key = call->signature;
    schedule->in_place = call->in_place;
    schedules->oldest = (schedules->oldest + 1) % CV_SCHEDULES_KEPT;
    return schedule;
}
