/*
 * A compressor looks at a whole buffer before any of it is sent. So a compressed call works on
 * copies in the host's ordinary memory, which are fetched before it and stored after it.
 */
#include <stdlib.h>

#include "coll/chore.h"
#include "coll/training.h"

/* In segments. */
#define SLICE 4

static bool make(cv_shadow *shadow, const void *source, void *target, size_t bytes)
{
    *shadow = (cv_shadow){source, target, source || target ? malloc(bytes) : NULL};
    return shadow->copy || (!source && !target);
}

bool cv_shadows_make(cv_collective *call)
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

static void plan_slice(cv_plan *plan, const cv_strategy *strategy, const cv_collective *call,
                       cv_range part)
{
    (void)strategy;
    cv_device_call *own = call->device;
    uint8_t *room = cv_plan_take_room(plan, own, part, part.count);
    for (const cv_shadow *shadow = own->shadows; shadow < own->shadows + 2; shadow++) {
        if (own->phase == CV_PHASE_FETCH && shadow->source) {
            cv_plan_device_copy(plan, COVEY_QUEUE_TO_HOST, room,
                                (const uint8_t *)shadow->source + part.first, part.count);
            cv_plan_settle(plan);
            cv_plan_move(plan, CV_STEP_COPY, cv_plan_memory(shadow->copy + part.first),
                         cv_plan_memory(room), part.count);
        } else if (own->phase == CV_PHASE_STORE && shadow->target) {
            cv_plan_move(plan, CV_STEP_COPY, cv_plan_memory(room),
                         cv_plan_memory(shadow->copy + part.first), part.count);
            cv_plan_device_copy(plan, COVEY_QUEUE_TO_DEVICE, (uint8_t *)shadow->target + part.first,
                                room, part.count);
            cv_plan_settle(plan);
        }
    }
    cv_plan_vacate(plan);
}

void cv_shadows_schedule(cv_device_call *call)
{
    static const cv_recipe recipe = {.plan = plan_slice};
    const cv_pipeline *pipeline = call->pipeline;
    cv_strategy strategy = {.extent = pipeline->call->recv.bytes,
                            .slice = SLICE * pipeline->site.layout.segment,
                            .window = CV_MAX_WINDOW};
    call->schedule = cv_schedule_of(&recipe, strategy, 1);
}
