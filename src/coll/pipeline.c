#include "coll/pipeline.h"

#include <stdlib.h>

/* A result this large will not be in any cache by the time that its caller reads it. */
#define STREAMING_FROM (8 * CV_MIB)

#define ROUND_BITS 20

covey_status cv_pipeline_init(cv_pipeline *pipeline, cv_group *group, cv_error *error)
{
    memset(pipeline, 0, sizeof *pipeline);
    pipeline->group = group;
    pipeline->kernels = cv_kernels_best();
    CV_TRY(cv_select_parse(group->engine->settings->algorithm, &pipeline->forced, error));
    return cv_layout_init(&pipeline->layout, group, error);
}

void cv_pipeline_free(cv_pipeline *pipeline)
{
    cv_layout_free(&pipeline->layout);
    cv_plan_free(&pipeline->whole);
    cv_plan_free(&pipeline->last);
    free(pipeline->scratch);
}

static void fail(cv_pipeline *pipeline, const cv_error *why)
{
    pipeline->failed = true;
    cv_group_break(pipeline->group, pipeline->call->signature.sequence, why);
}

static void fail_for_memory(cv_pipeline *pipeline)
{
    const cv_group *group = pipeline->group;
    cv_error why;
    cv_error_set(&why, COVEY_ERR_RESOURCE, group->rank, "%s ran out of memory",
                 cv_card_name(cv_group_card(group, group->rank)).text);
    fail(pipeline, &why);
}

/* ---- Planning -------------------------------------------------------------------------------- */

static bool reserve_scratch(cv_pipeline *pipeline)
{
    size_t needed = cv_max(pipeline->whole.scratch, pipeline->last.scratch);
    pipeline->scratch_stride = (needed + CV_CACHE_LINE - 1) / CV_CACHE_LINE * CV_CACHE_LINE;
    size_t total =
        pipeline->scratch_stride * cv_min(pipeline->strategy.window, pipeline->slice_count);
    if (total <= pipeline->scratch_capacity)
        return true;
    free(pipeline->scratch);
    pipeline->scratch = aligned_alloc(CV_CACHE_LINE, total);
    pipeline->scratch_capacity = pipeline->scratch ? total : 0;
    return pipeline->scratch != NULL;
}

static bool make_plans(cv_pipeline *pipeline, size_t count, size_t element, bool average)
{
    const cv_layout *layout = &pipeline->layout;
    cv_strategy *strategy = &pipeline->strategy;
    *strategy = cv_select_allreduce(layout, &pipeline->forced, count, element, average);
    size_t whole_slices = count ? (count - 1) / strategy->slice : 0;
    pipeline->slice_count = whole_slices + 1;

    cv_plan_reset(&pipeline->whole, element);
    cv_plan_reset(&pipeline->last, element);
    if (whole_slices > 0)
        cv_select_plan(&pipeline->whole, layout, strategy, strategy->slice);
    cv_select_plan(&pipeline->last, layout, strategy, count - whole_slices * strategy->slice);

    bool ready = !pipeline->whole.failed && !pipeline->last.failed && reserve_scratch(pipeline);
    pipeline->planned_count = count;
    pipeline->element = ready ? element : 0;
    return ready;
}

void cv_pipeline_start(cv_pipeline *pipeline, const cv_collective *call)
{
    const cv_signature *signature = &call->signature;
    size_t element = cv_dtype_size(signature->dtype);
    bool average = signature->op == COVEY_AVG;
    pipeline->call = call;
    pipeline->failed = false;
    pipeline->oldest = pipeline->next = 0;
    pipeline->turn[CV_CHANNEL_UP] = pipeline->turn[CV_CHANNEL_DOWN] = 0;

    bool planned = signature->count == pipeline->planned_count && element == pipeline->element &&
                   average == pipeline->strategy.average;
    if (!planned && !make_plans(pipeline, signature->count, element, average))
        fail_for_memory(pipeline);
}

/* ---- Steps ----------------------------------------------------------------------------------- */

static inline cv_buffer buffer_at(const cv_pipeline *pipeline, const cv_slice *slice,
                                  const cv_place *place, size_t bytes)
{
    if (place->area == CV_AREA_SEND)
        return cv_buffer_part(&pipeline->call->send, slice->offset + place->offset, bytes);
    if (place->area == CV_AREA_RECV)
        return cv_buffer_part(&pipeline->call->recv, slice->offset + place->offset, bytes);
    if (place->area == CV_AREA_SCRATCH)
        return cv_buffer_plain(slice->scratch, bytes);
    cv_slot *slot = cv_board_slot(pipeline->group->board, (cv_channel)place->area, place->seat);
    return cv_buffer_plain(slot->data + place->offset, bytes);
}

static inline uint8_t *address_of(const cv_pipeline *pipeline, const cv_slice *slice,
                                  const cv_place *place)
{
    cv_buffer buffer = buffer_at(pipeline, slice, place, 0);
    return cv_buffer_at(&buffer, 0);
}

static void on_leg_ended(cv_transfer *transfer, const cv_error *error)
{
    if (error)
        fail(CV_CONTAINER(transfer, cv_leg, transfer)->pipeline, error);
}

static void start_leg(cv_pipeline *pipeline, cv_slice *slice, const cv_step *step)
{
    cv_group *group = pipeline->group;
    cv_peer *peer = cv_peer_get(group->engine, group->members[step->rank]);
    if (!peer) {
        fail_for_memory(pipeline);
        return;
    }
    cv_leg *leg = &slice->legs[slice->leg_count++];
    leg->pipeline = pipeline;
    leg->sending = step->kind == CV_STEP_SEND;
    leg->rank = step->rank;

    cv_transfer *transfer = &leg->transfer;
    transfer->group = group;
    transfer->peer = peer;
    transfer->signature = &pipeline->call->signature;
    transfer->tag = slice->index << ROUND_BITS | step->round;
    transfer->buffer = buffer_at(pipeline, slice, leg->sending ? &step->a : &step->out,
                                 step->count * pipeline->element);
    transfer->priority = pipeline->call->request.priority;
    transfer->ended = on_leg_ended;
    if (leg->sending)
        cv_send_start(transfer);
    else
        cv_receive_start(transfer);
}

static const cv_leg *busy_leg(const cv_slice *slice)
{
    for (int i = 0; i < slice->leg_count; i++) {
        if (slice->legs[i].transfer.state != CV_TRANSFER_IDLE)
            return &slice->legs[i];
    }
    return NULL;
}

static void move(const cv_pipeline *pipeline, const cv_slice *slice, const cv_step *step)
{
    const cv_collective *call = pipeline->call;
    uint8_t *out = address_of(pipeline, slice, &step->out);
    const uint8_t *in = address_of(pipeline, slice, &step->a);
    size_t bytes = step->count * pipeline->element;
    if (step->kind == CV_STEP_ADOPT && call->signature.dtype == COVEY_BOOL)
        cv_reduce(pipeline->kernels, COVEY_BOOL, COVEY_BOR, out, in, in, step->count);
    else if (step->kind == CV_STEP_DELIVER && call->recv.bytes >= STREAMING_FROM &&
             call->send.base != call->recv.base)
        cv_copy_streaming(pipeline->kernels, out, in, bytes);
    else if (out != in)
        memcpy(out, in, bytes);
}

static bool all_posted(cv_pipeline *pipeline, cv_slice *slice, cv_channel channel)
{
    const cv_board *board = pipeline->group->board;
    const cv_signature *mine = &pipeline->call->signature;
    for (; slice->awaited_seat < board->seats; slice->awaited_seat++) {
        int seat = slice->awaited_seat;
        if (seat == board->seat)
            continue;
        if (!cv_board_posted(board, channel, seat))
            return false;
        cv_signature theirs = cv_board_slot(board, channel, seat)->signature;
        if (CV_UNLIKELY(!cv_signature_equal(mine, &theirs))) {
            cv_error mismatch;
            cv_signature_mismatch(mine, pipeline->group->rank, &theirs, board->ranks[seat],
                                  &mismatch);
            fail(pipeline, &mismatch);
            return false;
        }
    }
    slice->awaited_seat = 0;
    return true;
}

/* Returns false if the step has to wait. */
static inline bool take_step(cv_pipeline *pipeline, cv_slice *slice, const cv_step *step)
{
    const cv_signature *signature = &pipeline->call->signature;
    switch (step->kind) {
    case CV_STEP_SEND:
    case CV_STEP_RECEIVE:
        start_leg(pipeline, slice, step);
        break;
    case CV_STEP_FENCE:
        if (busy_leg(slice))
            return false;
        slice->leg_count = 0;
        break;
    case CV_STEP_COPY:
    case CV_STEP_DELIVER:
    case CV_STEP_ADOPT:
        move(pipeline, slice, step);
        break;
    case CV_STEP_REDUCE:
        cv_reduce(pipeline->kernels, signature->dtype, signature->op,
                  address_of(pipeline, slice, &step->out), address_of(pipeline, slice, &step->a),
                  address_of(pipeline, slice, &step->b), step->count);
        break;
    case CV_STEP_DIVIDE:
        cv_divide(pipeline->kernels, signature->dtype, address_of(pipeline, slice, &step->out),
                  step->count, pipeline->group->size);
        break;
    case CV_STEP_ENTER:
        return pipeline->turn[step->channel] == slice->index;
    case CV_STEP_POST:
        cv_board_post(pipeline->group->board, step->channel, signature);
        break;
    case CV_STEP_AWAIT:
        return all_posted(pipeline, slice, step->channel);
    case CV_STEP_LEAVE:
        cv_board_next_round(pipeline->group->board, step->channel);
        pipeline->turn[step->channel]++;
        break;
    }
    return true;
}

/* ---- Slices ---------------------------------------------------------------------------------- */

static void open_slice(cv_pipeline *pipeline, uint64_t index)
{
    const cv_plan *plan = index + 1 < pipeline->slice_count ? &pipeline->whole : &pipeline->last;
    cv_slice *slice = &pipeline->slices[index % CV_MAX_WINDOW];
    slice->index = index;
    slice->offset = index * pipeline->strategy.slice * pipeline->element;
    slice->step = plan->steps;
    slice->steps_left = plan->length;
    slice->awaited_seat = 0;
    slice->leg_count = 0;
    slice->scratch = NULL;
    if (plan->scratch)
        slice->scratch =
            pipeline->scratch + index % pipeline->strategy.window * pipeline->scratch_stride;
}

bool cv_pipeline_advance(cv_pipeline *pipeline)
{
    bool moved = false;
    uint64_t end = cv_min(pipeline->oldest + pipeline->strategy.window, pipeline->slice_count);
    for (uint64_t index = pipeline->oldest; index < end && !pipeline->failed; index++) {
        if (index == pipeline->next)
            open_slice(pipeline, pipeline->next++);
        cv_slice *slice = &pipeline->slices[index % CV_MAX_WINDOW];
        while (slice->steps_left > 0 && !pipeline->failed &&
               take_step(pipeline, slice, slice->step)) {
            slice->step++;
            slice->steps_left--;
            moved = true;
        }
        if (slice->steps_left == 0 && index == pipeline->oldest) {
            pipeline->oldest++;
            moved = true;
        }
    }
    cv_board *board = pipeline->group->board;
    if (board && board->unannounced)
        cv_board_announce(board);
    return moved;
}

void cv_pipeline_cancel(cv_pipeline *pipeline)
{
    for (; pipeline->oldest < pipeline->next; pipeline->oldest++) {
        cv_slice *slice = &pipeline->slices[pipeline->oldest % CV_MAX_WINDOW];
        for (int i = 0; i < slice->leg_count; i++) {
            if (slice->legs[i].sending)
                cv_send_cancel(&slice->legs[i].transfer);
            else
                cv_receive_cancel(&slice->legs[i].transfer);
        }
    }
}

static bool awaits_board(const cv_slice *slice)
{
    return slice->steps_left > 0 && slice->step->kind == CV_STEP_AWAIT;
}

int cv_pipeline_awaited(const cv_pipeline *pipeline)
{
    if (pipeline->oldest == pipeline->next)
        return COVEY_NO_PEER;
    const cv_board *board = pipeline->group->board;
    const cv_slice *slice = &pipeline->slices[pipeline->oldest % CV_MAX_WINDOW];
    if (awaits_board(slice) && !cv_board_posted(board, slice->step->channel, slice->awaited_seat))
        return board->ranks[slice->awaited_seat];
    const cv_leg *leg = busy_leg(slice);
    return leg ? leg->rank : COVEY_NO_PEER;
}

bool cv_pipeline_prepare_sleep(cv_pipeline *pipeline)
{
    for (uint64_t index = pipeline->oldest; index < pipeline->next; index++) {
        const cv_slice *slice = &pipeline->slices[index % CV_MAX_WINDOW];
        if (awaits_board(slice) &&
            !cv_board_prepare_sleep(pipeline->group->board, slice->step->channel,
                                    slice->awaited_seat))
            return false;
    }
    return true;
}
