/*
 * Runs any algorithm on device buffers. A slice is planned as for the host. What that plan uses of
 * the buffers is then moved to a room in pinned memory: what it reads before writing is fetched
 * first, and what it writes is stored afterwards. So the messages, and the bits, are the host's;
 * and since several slices run at once, fetching, transfer and storing overlap.
 */
#include "coll/chore.h"

/* What the rooms of one call should add up to. The rest is for other calls. */
#define BUDGET (CV_PINNED_BYTES / 3 * 2)

typedef struct stage {
    cv_plan *plan;
    const cv_collective *call;
    cv_device_call *own;
    size_t offset; /* of the slice */
    uint8_t *room;
} stage;

/* Whether it is on the device. Scattered memory has its offsets for addresses. */
static bool find(const stage *slice, const cv_place *place, size_t bytes, cv_extent *run)
{
    bool sent = place->area == CV_AREA_SEND && slice->own->send_on_device;
    bool received = place->area == CV_AREA_RECV && slice->own->recv_on_device;
    const cv_buffer *buffer = sent ? &slice->call->send : &slice->call->recv;
    uintptr_t base = buffer->memory == CV_MEMORY_SCATTERED ? 0 : (uintptr_t)buffer->base;
    run->start = base + slice->offset + place->offset;
    run->end = run->start + bytes;
    return (sent || received) && bytes > 0;
}

static bool note_read(const stage *slice, const cv_place *place, size_t bytes)
{
    cv_device_call *own = slice->own;
    cv_extent run;
    if (!find(slice, place, bytes, &run) || cv_extents_cover(&own->stored, run))
        return true;
    return cv_extents_add(&own->used, run) && cv_extents_add(&own->fetched, run);
}

static bool note_written(const stage *slice, const cv_place *place, size_t bytes)
{
    cv_extent run;
    return !find(slice, place, bytes, &run) ||
           (cv_extents_add(&slice->own->used, run) && cv_extents_add(&slice->own->stored, run));
}

static bool survey(const stage *slice)
{
    cv_device_call *own = slice->own;
    own->used.count = own->fetched.count = own->stored.count = 0;
    for (size_t i = 0; i < own->draft.length; i++) {
        const cv_step *step = &own->draft.steps[i];
        const cv_place *first = step->kind == CV_STEP_DIVIDE ? &step->out : &step->a;
        if (!note_read(slice, first, step->bytes) || !note_read(slice, &step->b, step->bytes) ||
            !note_written(slice, &step->out, step->bytes))
            return false;
    }
    return true;
}

static uint8_t *mirror_of(const stage *slice, uintptr_t address)
{
    return slice->room + cv_extents_below(&slice->own->used, address);
}

/* The bytes from `address` on, as far as they are in one buffer. A driver may refuse a copy that
 * runs from one allocation into its neighbour. */
static covey_piece piece_at(const cv_collective *call, uintptr_t address)
{
    if (call->recv.memory == CV_MEMORY_SCATTERED)
        return cv_buffer_run(&call->recv, address);
    bool in_recv = address - (uintptr_t)call->recv.base < call->recv.bytes;
    const cv_buffer *buffer = in_recv ? &call->recv : &call->send;
    return cv_buffer_run(buffer, address - (uintptr_t)buffer->base);
}

static void plan_copies(const stage *slice, const cv_extents *set, covey_queue queue)
{
    bool fetching = queue == COVEY_QUEUE_TO_HOST;
    for (size_t i = 0; i < set->count; i++) {
        for (cv_extent left = set->runs[i]; left.start < left.end;) {
            covey_piece piece = piece_at(slice->call, left.start);
            void *mirror = mirror_of(slice, left.start);
            size_t bytes = cv_min(piece.bytes, left.end - left.start);
            cv_plan_device_copy(slice->plan, queue, fetching ? mirror : piece.data,
                                fetching ? piece.data : mirror, bytes);
            left.start += bytes;
        }
    }
    cv_plan_settle(slice->plan);
}

static void redirect(const stage *slice, cv_place *place, size_t bytes)
{
    cv_extent run;
    if (find(slice, place, bytes, &run))
        *place = cv_plan_memory(mirror_of(slice, run.start));
}

static void plan_slice(cv_plan *plan, const cv_strategy *strategy, const cv_collective *call,
                       cv_range part)
{
    cv_device_call *own = call->device;
    cv_plan *draft = &own->draft;
    stage slice = {plan, call, own, part.first * plan->element, NULL};
    /* The recipe for many tensors only gathers them for its inner one, and the fetch does that. */
    const cv_recipe *recipe = strategy->inner ? strategy->inner : own->on_host->recipe;
    cv_plan_reset(draft, plan->element);
    recipe->plan(draft, strategy, call, part);
    plan->scratch = draft->scratch;
    plan->failed = draft->failed || !survey(&slice);
    slice.room = cv_plan_take_room(plan, own, part, cv_extents_below(&own->used, UINTPTR_MAX));
    if (plan->failed)
        return;

    plan_copies(&slice, &own->fetched, COVEY_QUEUE_TO_HOST);
    for (size_t i = 0; i < draft->length; i++) {
        cv_step *step = &draft->steps[i];
        redirect(&slice, &step->out, step->bytes);
        redirect(&slice, &step->a, step->bytes);
        redirect(&slice, &step->b, step->bytes);
        cv_plan_append(plan, step);
    }
    plan_copies(&slice, &own->stored, COVEY_QUEUE_TO_DEVICE);
    cv_plan_vacate(plan);
}

unsigned cv_staging_window(size_t room)
{
    return (unsigned)cv_max(1, cv_min(BUDGET / cv_max(room, 1), CV_MAX_WINDOW));
}

static unsigned window_for(const cv_schedule *schedule, const cv_collective *call)
{
    const cv_strategy *strategy = &schedule->strategy;
    size_t room = (call->send.bytes + call->recv.bytes) / schedule->slice_count;
    return strategy->learned_extent ? strategy->window : cv_staging_window(room);
}

void cv_staging_schedule(cv_device_call *call)
{
    static const cv_recipe recipe = {.plan = plan_slice};
    const cv_schedule *on_host = call->on_host;
    call->schedule = cv_schedule_of(&recipe, on_host->strategy, on_host->element);
    call->schedule.strategy.window = window_for(on_host, call->pipeline->call);
}
