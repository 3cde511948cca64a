/*
 * An allreduce over scattered memory. Each slice is the plain allreduce's, so the bits are too, but
 * its plan is pointed elsewhere: at the tensor that holds the whole slice, if one does, and else at
 * scratch, into which the slice is gathered and from which it is scattered again.
 */
#include "coll/select.h"
#include "coll/training.h"

static cv_strategy choose(const cv_site *site, const cv_collective *call)
{
    const cv_recipe *inner = cv_select_recipe(site, CV_ALLREDUCE);
    cv_strategy strategy = inner->choose(site, call);
    strategy.inner = inner;
    strategy.irregular = true;
    return strategy;
}

static covey_status gather(const cv_work *work, cv_error *error)
{
    (void)error;
    size_t element = cv_collective_element(work->call);
    cv_buffer_read(&work->call->send, work->first * element, work->out, work->count * element);
    return COVEY_OK;
}

static covey_status scatter(const cv_work *work, cv_error *error)
{
    (void)error;
    size_t element = cv_collective_element(work->call);
    cv_buffer_write(&work->call->recv, work->first * element, work->a, work->count * element);
    return COVEY_OK;
}

static void redirect(cv_place *place, cv_place home)
{
    if (place->area != CV_AREA_SEND && place->area != CV_AREA_RECV)
        return;
    if (home.area == CV_AREA_MEMORY)
        home.address += place->offset;
    else
        home.offset += place->offset;
    *place = home;
}

static void plan_slice(cv_plan *plan, const cv_strategy *strategy, const cv_collective *call,
                       cv_range part)
{
    if (call->recv.memory != CV_MEMORY_SCATTERED) {
        strategy->inner->plan(plan, strategy, call, part);
        return;
    }
    const cv_place none = cv_plan_memory(NULL);
    uint8_t *together =
        cv_buffer_together(&call->recv, part.first * plan->element, part.count * plan->element);
    cv_place home = together ? cv_plan_memory(together) : cv_plan_reserve(plan, part.count);
    if (!together)
        cv_plan_call(plan, gather, home, none, none, part.count, 0);
    strategy->inner->plan(plan, strategy, call, part);
    if (!together)
        cv_plan_call(plan, scatter, none, home, none, part.count, 0);

    for (size_t i = 0; i < plan->length; i++) {
        redirect(&plan->steps[i].out, home);
        redirect(&plan->steps[i].a, home);
        redirect(&plan->steps[i].b, home);
    }
}

const cv_recipe cv_allreduce_many_recipe = {choose, plan_slice};
