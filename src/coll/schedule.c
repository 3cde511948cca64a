#include "coll/schedule.h"

#include <stdlib.h>

#include "coll/cut.h"
#include "coll/select.h"

void cv_schedules_free(cv_schedules *schedules)
{
    for (int i = 0; i < CV_SCHEDULES_KEPT; i++) {
        cv_plan_free(&schedules->kept[i].whole);
        cv_plan_free(&schedules->kept[i].last);
        free(schedules->kept[i].blocks);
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

static size_t side_bytes(const cv_site *site)
{
    return (size_t)site->layout.size * sizeof(cv_range);
}

static bool keep_blocks(cv_schedule *schedule, const cv_site *site, const cv_blocks *blocks)
{
    if (!schedule->blocks && !(schedule->blocks = malloc(2 * side_bytes(site))))
        return false;
    memcpy(schedule->blocks, blocks->send, side_bytes(site));
    memcpy(schedule->blocks + site->layout.size, blocks->recv, side_bytes(site));
    schedule->knows_blocks = true;
    return true;
}

static const cv_schedule *fill(cv_schedule *schedule, const cv_site *site,
                               const cv_collective *call)
{
    const cv_strategy *strategy = &schedule->strategy;
    schedule->key = (cv_signature){0};
    schedule->knows_blocks = false;
    schedule->recipe =
        cv_select_recipe(site, call->signature.refused ? CV_BARRIER : call->signature.kind);
    schedule->element = cv_collective_element(call);
    schedule->strategy = schedule->recipe->choose(site, call);
    uint64_t last = cv_strategy_slices(strategy, strategy->extent) - 1;
    schedule->slice_count = last + 1;

    bool planned;
    if (!strategy->irregular)
        planned = (last == 0 || cv_schedule_plan(schedule, call, 0, &schedule->whole)) &&
                  cv_schedule_plan(schedule, call, last, &schedule->last);
    else if (schedule->recipe->plan == cv_cut_plan && !call->device)
        planned = cv_schedule_plan(schedule, call, 0, &schedule->whole) &&
                  keep_blocks(schedule, site, call->data);
    else
        return schedule;
    if (!planned)
        return NULL;
    schedule->key = call->signature;
    schedule->in_place = call->in_place;
    return schedule;
}

const cv_schedule *cv_schedule_make(cv_schedules *schedules, const cv_site *site,
                                    const cv_collective *call)
{
    const cv_schedule *schedule = fill(&schedules->kept[schedules->oldest], site, call);
    if (schedule && (schedule->knows_blocks || !schedule->strategy.irregular))
        schedules->oldest = (schedules->oldest + 1) % CV_SCHEDULES_KEPT;
    return schedule;
}

const cv_schedule *cv_schedule_refit(cv_schedule *schedule, const cv_site *site,
                                     const cv_collective *call)
{
    const cv_blocks *blocks = call->data;
    bool same = !call->device && memcmp(schedule->blocks, blocks->send, side_bytes(site)) == 0 &&
                memcmp(schedule->blocks + site->layout.size, blocks->recv, side_bytes(site)) == 0;
    return same ? schedule : fill(schedule, site, call);
}
