/*
 * A compressor addresses whole buffers, so a compressed call works on copies of them in the host's
 * ordinary memory. Each slice fetches the runs that it encodes, runs the host's plan, and stores
 * its sums and those runs' residual. For a compressor that surveys, the fetches are an earlier
 * phase.
 */
#include <stdlib.h>

#include "coll/chore.h"
#include "coll/training.h"

static bool make(cv_shadow *shadow, const void *source, void *target, size_t bytes)
{
    *shadow = (cv_shadow){source, target, source || target ? malloc(bytes) : NULL};
    return shadow->copy || (!source && !target);
}

static bool make_shadows(cv_collective *call)
{
    cv_device_call *own = call->device;
    cv_compressed *job = call->data;
    cv_shadow *data = &own->shadows[0], *residual = &own->shadows[1];
    float *kept = own->residual_on_device ? job->residual : NULL;
    if (!make(data, own->send_on_device ? job->send : NULL,
              own->recv_on_device ? call->recv.base : NULL, call->recv.bytes) ||
        !make(residual, kept, kept, call->recv.bytes))
        return false;
    if (data->source)
        job->send = (void *)data->copy;
    if (data->target)
        call->send.base = call->recv.base = data->copy;
    if (kept)
        job->residual = (void *)residual->copy;
    return true;
}

/* No slice has more elements than the first one's runs, nor longer runs. */
static size_t room_bytes(const cv_strategy *strategy, const cv_collective *call)
{
    return cv_compressed_runs(call, (cv_range){0, strategy->slice}).count * sizeof(float);
}

static void plan_fetch(cv_plan *plan, const cv_shadow *shadow, cv_range part, uint8_t *room)
{
    size_t offset = part.first * sizeof(float), bytes = part.count * sizeof(float);
    if (!shadow->source)
        return;
    cv_plan_device_copy(plan, COVEY_QUEUE_TO_HOST, room, (const uint8_t *)shadow->source + offset,
                        bytes);
    cv_plan_settle(plan);
    cv_plan_move(plan, CV_STEP_COPY, cv_plan_memory(shadow->copy + offset), cv_plan_memory(room),
                 part.count);
}

static void plan_store(cv_plan *plan, const cv_shadow *shadow, cv_range part, uint8_t *room)
{
    size_t offset = part.first * sizeof(float), bytes = part.count * sizeof(float);
    if (!shadow->target)
        return;
    cv_plan_move(plan, CV_STEP_COPY, cv_plan_memory(room), cv_plan_memory(shadow->copy + offset),
                 part.count);
    cv_plan_device_copy(plan, COVEY_QUEUE_TO_DEVICE, (uint8_t *)shadow->target + offset, room,
                        bytes);
    cv_plan_settle(plan);
}

static void plan_slice(cv_plan *plan, const cv_strategy *strategy, const cv_collective *call,
                       cv_range part)
{
    cv_device_call *own = call->device;
    const cv_compressed *job = call->data;
    const cv_shadow *data = &own->shadows[0], *residual = &own->shadows[1];
    cv_range runs = cv_compressed_runs(call, part);
    uint8_t *room = cv_plan_take_room(plan, own, part, room_bytes(strategy, call));
    if (own->phase == CV_PHASE_FETCH || !cv_compressor_surveys(job->compressor)) {
        plan_fetch(plan, data, runs, room);
        plan_fetch(plan, residual, runs, room);
    }
    if (own->phase == CV_PHASE_HOST) {
        /* Runs are encoded in order, but a later slice may be the first to see its fetch end. */
        cv_plan_line_up(plan);
        own->on_host->recipe->plan(plan, strategy, call, part);
        plan->element = sizeof(float);
        plan_store(plan, data, part, room);
        plan_store(plan, residual, runs, room);
    }
    cv_plan_vacate(plan);
}

bool cv_shadows_schedule(cv_device_call *own)
{
    static const cv_recipe recipe = {.plan = plan_slice};
    if (own->schedule.recipe) /* the one of its first phase serves them all */
        return true;
    cv_collective *call = own->pipeline->call;
    cv_strategy strategy = own->on_host->strategy;
    /* The direct and sharded routes bound their scratch by their window. */
    unsigned widest = strategy.inner ? CV_MAX_WINDOW : strategy.window;
    strategy.window = (unsigned)cv_min(cv_staging_window(room_bytes(&strategy, call)), widest);
    own->schedule = cv_schedule_of(&recipe, strategy, sizeof(float));
    return make_shadows(call);
}
