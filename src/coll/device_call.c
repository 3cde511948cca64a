#include "coll/device_call.h"

#include <stdlib.h>

#include "base/hash.h"
#include "coll/training.h"

static bool is_compressed(const cv_collective *call)
{
    return call->signature.kind == CV_ALLREDUCE_COMPRESSED;
}

static bool is_barrier(const cv_collective *call)
{
    return call->signature.kind == CV_BARRIER;
}

static bool wholly_on_device(const cv_device_call *own, const cv_collective *call)
{
    return (own->send_on_device || call->send.bytes == 0) &&
           (own->recv_on_device || call->recv.bytes == 0);
}

/* ---- Which phase comes next ------------------------------------------------------------------ */

static void release_fabric(cv_device_call *own)
{
    if (own->holds_fabric)
        own->device->fabric_busy = false;
    own->holds_fabric = false;
}

static cv_phase after_stream(cv_device_call *own, const cv_collective *call)
{
    if (is_compressed(call)) {
        const cv_compressed *job = call->data;
        return cv_compressor_surveys(job->compressor) ? CV_PHASE_FETCH : CV_PHASE_PREPARE;
    }
    if (!(call->signature.root & CV_ROOT_VOTES) || own->pipeline->fabric_refused)
        return CV_PHASE_HOST;
    cv_device *device = own->device;
    own->holds_fabric = device && cv_device_has_fabric(device) && !device->fabric_busy &&
                        wholly_on_device(own, call);
    if (own->holds_fabric)
        device->fabric_busy = true;
    own->objection = !own->holds_fabric;
    return CV_PHASE_VOTE;
}

static cv_phase after_vote(cv_device_call *own, const cv_collective *call)
{
    cv_pipeline *pipeline = own->pipeline;
    if (!own->objection && own->phase == CV_PHASE_COMPARE)
        return CV_PHASE_JOIN;
    if (!own->objection)
        return pipeline->fabric ? CV_PHASE_FABRIC : CV_PHASE_COMPARE;
    if (own->phase == CV_PHASE_COMPARE) {
        pipeline->fabric_refused = true;
        cv_info(pipeline->group->engine->log,
                "a communicator does without NCCL, because two of its ranks share a device");
    }
    release_fabric(own);
    /* The vote has heard from every rank, which is all that the host's barrier would do. */
    return is_barrier(call) ? CV_PHASE_ENDED : CV_PHASE_HOST;
}

static cv_phase next_phase(cv_device_call *own, const cv_collective *call)
{
    switch (own->phase) {
    case CV_PHASE_STREAM:
        return after_stream(own, call);
    case CV_PHASE_VOTE:
    case CV_PHASE_COMPARE:
        return after_vote(own, call);
    case CV_PHASE_JOIN:
        return CV_PHASE_FABRIC;
    case CV_PHASE_FABRIC: /* so that no rank closes a fabric from which another still reads */
        return CV_PHASE_BARRIER;
    case CV_PHASE_FETCH:
        return CV_PHASE_PREPARE;
    case CV_PHASE_PREPARE:
        return CV_PHASE_HOST;
    default:
        return CV_PHASE_ENDED;
    }
}

/* ---- Running it ------------------------------------------------------------------------------ */

/* NULL if memory has run out. */
static const cv_schedule *schedule_of_phase(cv_device_call *own, cv_collective *call)
{
    switch (own->phase) {
    case CV_PHASE_VOTE:
    case CV_PHASE_BARRIER:
        cv_fabric_schedule_vote(own);
        break;
    case CV_PHASE_COMPARE:
        cv_fabric_schedule_comparison(own);
        break;
    case CV_PHASE_JOIN:
        cv_fabric_schedule_joining(own);
        break;
    case CV_PHASE_FABRIC:
        if (!is_barrier(call))
            return cv_fabric_schedule_shards(own) ? &own->schedule : NULL;
        cv_fabric_schedule_greeting(own);
        break;
    default:
        if (is_compressed(call))
            return cv_shadows_schedule(own) ? &own->schedule : NULL;
        if (!own->send_on_device && !own->recv_on_device)
            return own->on_host;
        cv_staging_schedule(own);
    }
    return &own->schedule;
}

static void proceed(cv_device_call *own, cv_collective *call)
{
    cv_pipeline *pipeline = own->pipeline;
    /* Every rank passes through these together, and gives each phase tags of its own. */
    if (own->phase >= CV_PHASE_VOTE && own->phase <= CV_PHASE_FABRIC)
        pipeline->past = cv_hash_word(pipeline->past, own->phase);
    own->phase = next_phase(own, call);
    if (own->phase == CV_PHASE_ENDED)
        cv_device_call_end(own);
    else
        cv_pipeline_run(pipeline, schedule_of_phase(own, call));
}

/* Returns whether the phase has ended. */
static bool take_turn(cv_device_call *own, bool *moved)
{
    cv_pipeline *pipeline = own->pipeline;
    if (own->phase == CV_PHASE_STREAM) {
        cv_error why;
        if (cv_mark_poll(own->device, &own->stream, &why) != COVEY_OK)
            cv_pipeline_fail_here(pipeline, &why);
        own->waiting = own->stream.pending;
        return !own->stream.pending;
    }
    if (own->phase == CV_PHASE_PREPARE) {
        *moved = true;
        return own->on_host->strategy.prepare(pipeline->call);
    }
    /* The window of such a call is narrow only until its first slice has learned the extent. */
    if (pipeline->schedule->strategy.learned_extent && pipeline->oldest == 1 && pipeline->next == 1)
        pipeline->window = CV_MAX_WINDOW;
    *moved = cv_pipeline_advance_slices(pipeline);
    return cv_pipeline_finished(pipeline);
}

bool cv_device_call_advance(cv_pipeline *pipeline)
{
    cv_collective *call = pipeline->call;
    cv_device_call *own = call->device;
    if (!own->pipeline) {
        own->pipeline = pipeline;
        own->on_host = pipeline->schedule;
    }
    own->waiting = false;
    bool moved = false;
    if (!take_turn(own, &moved))
        return moved;
    proceed(own, call);
    return true;
}

/* ---- Its end --------------------------------------------------------------------------------- */

void cv_device_call_end(cv_device_call *own)
{
    if (own->phase != CV_PHASE_ENDED) {
        /* First, since the device may hold copies back behind an exchange that will never end. */
        if (own->pipeline)
            cv_pipeline_close_fabric(own->pipeline);
        if (own->queued)
            cv_device_drain(own->device);
    }
    release_fabric(own);
    cv_mark_forget(own->device, &own->stream);
    for (cv_berth *berth = own->berths; own->device && berth < own->berths + CV_MAX_WINDOW;
         berth++) {
        cv_mark_forget(own->device, &berth->mark);
        cv_device_vacate(own->device, &berth->room);
    }
    cv_plan_free(&own->draft);
    cv_extents_free(&own->used);
    cv_extents_free(&own->fetched);
    cv_extents_free(&own->stored);
    for (size_t i = 0; i < CV_COUNT_OF(own->shadows); i++)
        free(own->shadows[i].copy);
    free(own->team);
}

const char *cv_device_call_awaits(const cv_device_call *own)
{
    if (own->phase == CV_PHASE_STREAM)
        return "the earlier work on its stream";
    return own->holds_fabric ? "its device, or NCCL" : "its device";
}
