#include "coll/pipeline.h"

#include <stdlib.h>

#include "coll/chore.h"
#include "coll/dispute.h"
#include "coll/lending.h"
#include "coll/select.h"
#include "engine/loan.h"

/* A result this large will not be in any cache by the time that its caller reads it. */
#define STREAMING_FROM (8 * CV_MIB)

#define ROUND_BITS 20

/* The most scratch memory for a window that a long link has deepened. */
#define DEEP_SCRATCH (32 * CV_MIB)

/* How long a known mismatch waits for the other seats, to say what each of them passed. */
#define DISPUTE_TIME (30 * CV_MILLISECOND)

covey_status cv_pipeline_init(cv_pipeline *pipeline, cv_group *group, cv_error *error)
{
    pipeline->group = group;
    pipeline->workspaces = pipeline->first_workspaces;
    pipeline->slices = pipeline->first_slices;
    pipeline->places = CV_MAX_WINDOW;
    pipeline->kernels = group->engine->kernels;
    pipeline->site.reproducible = group->engine->settings->reproducible;
    CV_TRY(cv_select_parse(group->engine->settings->algorithm, pipeline->site.forced, error));
    CV_TRY(cv_layout_init(&pipeline->site.layout, group, false, error));
    return cv_layout_init(&pipeline->site.flat, group, true, error);
}

void cv_pipeline_close_fabric(cv_pipeline *pipeline)
{
    cv_fabric_close(pipeline->fabric);
    pipeline->fabric = NULL;
}

void cv_pipeline_free(cv_pipeline *pipeline)
{
    cv_pipeline_close_fabric(pipeline);
    cv_layout_free(&pipeline->site.layout);
    cv_layout_free(&pipeline->site.flat);
    cv_schedules_free(&pipeline->schedules);
    for (unsigned i = 0; i < pipeline->places; i++) {
        free(pipeline->workspaces[i].scratch);
        cv_plan_free(&pipeline->workspaces[i].plan);
    }
    if (pipeline->places > CV_MAX_WINDOW) {
        free(pipeline->workspaces);
        free(pipeline->slices);
    }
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
    cv_error_set(&why, COVEY_ERR_RESOURCE, cv_group_world_rank(group, group->rank),
                 "%s ran out of memory", cv_card_name(cv_group_card(group, group->rank)).text);
    fail(pipeline, &why);
}

void cv_pipeline_fail_here(cv_pipeline *pipeline, const cv_error *why)
{
    const cv_group *group = pipeline->group;
    cv_error blame;
    cv_error_set(&blame, why->status, cv_group_world_rank(group, group->rank), "on %s, %s",
                 cv_card_name(cv_group_card(group, group->rank)).text, why->text);
    fail(pipeline, &blame);
}

static inline cv_slice *slice_at(const cv_pipeline *pipeline, uint64_t index)
{
    return &pipeline->slices[index & (pipeline->places - 1)];
}

static bool make_deep(cv_pipeline *pipeline)
{
    cv_workspace *workspaces = calloc(CV_DEEPEST_WINDOW, sizeof *workspaces);
    cv_slice *slices = calloc(CV_DEEPEST_WINDOW, sizeof *slices);
    if (!workspaces || !slices) {
        free(workspaces);
        free(slices);
        return false;
    }
    memcpy(workspaces, pipeline->first_workspaces, sizeof pipeline->first_workspaces);
    pipeline->workspaces = workspaces;
    pipeline->slices = slices;
    pipeline->places = CV_DEEPEST_WINDOW;
    return true;
}

/* A slice has a segment under way for two round trips: one to announce it, and one to send it.
 * Twice what that takes leaves room for the speed to rise. The window does not bear on the result.
 */
CV_APART static void deepen(cv_pipeline *pipeline)
{
    const cv_engine *engine = pipeline->group->engine;
    uint64_t wanted = 4 * cv_bytes_under_way(engine) / engine->settings->segment;
    uint64_t affordable = DEEP_SCRATCH / cv_max(pipeline->schedule->whole.scratch, 1);
    uint64_t window = cv_min(cv_min(wanted, affordable), CV_DEEPEST_WINDOW);
    if (window > pipeline->window && (pipeline->places > CV_MAX_WINDOW || make_deep(pipeline)))
        pipeline->window = (unsigned)window;
}

static inline void run(cv_pipeline *pipeline, const cv_schedule *schedule)
{
    pipeline->oldest = pipeline->next = 0;
    memset(pipeline->turn, 0, sizeof pipeline->turn);
    pipeline->schedule = schedule;
    if (!schedule) {
        fail_for_memory(pipeline);
        return;
    }
    pipeline->detour = (schedule->strategy.prepare != NULL) | (pipeline->call->device != NULL);
    pipeline->window = schedule->strategy.window;
    pipeline->slice_count = schedule->slice_count;
    if (CV_UNLIKELY(schedule->slice_count > CV_MAX_WINDOW) && schedule->strategy.may_deepen &&
        !schedule->strategy.irregular && !pipeline->detour)
        deepen(pipeline);
}

void cv_pipeline_run(cv_pipeline *pipeline, const cv_schedule *schedule)
{
    run(pipeline, schedule);
}

void cv_pipeline_start(cv_pipeline *pipeline, cv_collective *call)
{
    pipeline->call = call;
    pipeline->failed = false;
    pipeline->disputed = NULL;
    pipeline->past = pipeline->group->history;
    if (pipeline->group->board)
        pipeline->group->board->past = pipeline->past;
    run(pipeline, cv_schedule_for(&pipeline->schedules, &pipeline->site, call));
}

/* ---- Steps ----------------------------------------------------------------------------------- */

static inline uint8_t *address_of(const cv_pipeline *pipeline, const cv_slice *slice,
                                  const cv_place *place)
{
    if (place->area == CV_AREA_SEND)
        return cv_buffer_at(&pipeline->call->send, slice->offset + place->offset);
    if (place->area == CV_AREA_RECV)
        return cv_buffer_at(&pipeline->call->recv, slice->offset + place->offset);
    if (place->area == CV_AREA_SCRATCH)
        return slice->scratch + place->offset;
    if (place->area == CV_AREA_MEMORY)
        return place->address;
    if (place->area >= CV_AREA_OFFERED_UP) {
        cv_channel channel = (cv_channel)(place->area - CV_AREA_OFFERED_UP);
        return cv_loan_data(pipeline->group->board, channel, place->seat) + place->offset;
    }
    return cv_board_data(pipeline->group->board, (cv_channel)place->area, place->seat) +
           place->offset;
}

static cv_buffer buffer_at(const cv_pipeline *pipeline, const cv_slice *slice,
                           const cv_place *place, size_t bytes)
{
    if (bytes == 0)
        return cv_buffer_plain(NULL, 0);
    if (place->area == CV_AREA_SEND)
        return cv_buffer_part(&pipeline->call->send, slice->offset + place->offset, bytes);
    if (place->area == CV_AREA_RECV)
        return cv_buffer_part(&pipeline->call->recv, slice->offset + place->offset, bytes);
    return cv_buffer_plain(address_of(pipeline, slice, place), bytes);
}

static void on_leg_ended(cv_transfer *transfer, const cv_error *error)
{
    cv_leg *leg = CV_CONTAINER(transfer, cv_leg, transfer);
    if (error)
        fail(leg->pipeline, error);
    else if (leg->parcel)
        leg->parcel->bytes = transfer->length;
}

static void load_leg(cv_leg *leg, const cv_slice *slice, const cv_step *step)
{
    const cv_place *place = leg->sending ? &step->a : &step->out;
    cv_parcel *parcel = step->parcel ? (void *)address_of(leg->pipeline, slice, place) : NULL;
    leg->parcel = leg->sending ? NULL : parcel;
    leg->transfer.may_fall_short = step->parcel;
    leg->transfer.buffer =
        parcel ? cv_buffer_plain(parcel->data, leg->sending ? parcel->bytes : step->bytes)
               : buffer_at(leg->pipeline, slice, place, step->bytes);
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
    transfer->traffic = CV_TRAFFIC_COLLECTIVES;
    transfer->signature = &pipeline->call->signature;
    /* As on the board, ranks that have differed before do not meet. */
    transfer->tag = (slice->index << ROUND_BITS | step->round) ^ pipeline->past;
    load_leg(leg, slice, step);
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

/* Whether it is another seat's result, in this rank's own slot. */
static bool is_housed(const cv_pipeline *pipeline, const cv_place *place)
{
    const cv_board *board = pipeline->group->board;
    return place->area == CV_AREA_OFFERED_DOWN && place->seat != board->seat &&
           board->creditors[place->seat].housed[CV_CHANNEL_DOWN];
}

static void move(const cv_pipeline *pipeline, const cv_slice *slice, const cv_step *step)
{
    const cv_collective *call = pipeline->call;
    uint8_t *out = address_of(pipeline, slice, &step->out);
    const uint8_t *in = address_of(pipeline, slice, &step->a);
    if (step->kind == CV_STEP_ADOPT && call->signature.dtype == COVEY_BOOL && !call->user_op)
        cv_reduce(pipeline->kernels, COVEY_BOOL, COVEY_BOR, out, in, in, step->count);
    else if (out == in || (is_housed(pipeline, &step->a) &&
                           cv_copy_taking(pipeline->kernels, out, in, step->bytes)))
        return;
    else if (step->kind == CV_STEP_DELIVER && call->recv.bytes >= STREAMING_FROM && !call->in_place)
        cv_copy_streaming(pipeline->kernels, out, in, step->bytes);
    else if (step->a.area >= CV_AREA_SEND && step->out.area >= CV_AREA_SEND)
        memcpy(out, in, step->bytes); /* neither is on the board */
    else
        cv_copy_shared(pipeline->kernels, out, in, step->bytes);
}

static inline void combine(const cv_pipeline *pipeline, void *out, const void *a, const void *b,
                           size_t count)
{
    const cv_collective *call = pipeline->call;
    if (call->user_op)
        call->user_op->reduce(call->user_op->context, out, a, b, count);
    else
        cv_reduce(pipeline->kernels, call->signature.dtype, call->signature.op, out, a, b, count);
}

static inline void reduce(const cv_pipeline *pipeline, const cv_slice *slice, const cv_step *step)
{
    combine(pipeline, address_of(pipeline, slice, &step->out),
            address_of(pipeline, slice, &step->a), address_of(pipeline, slice, &step->b),
            step->count);
}

static inline bool show(cv_pipeline *pipeline, const cv_slice *slice, const cv_step *step)
{
    cv_board *board = pipeline->group->board;
    if (pipeline->turn[CV_CHANNEL_UP] != slice->index)
        return false;
    if (step->bytes > 0) {
        memcpy(pipeline->shown, address_of(pipeline, slice, &step->a), step->bytes);
        memcpy(cv_board_slot(board, CV_CHANNEL_UP, board->seat)->data, pipeline->shown,
               CV_SLOT_INLINE);
    }
    cv_board_post(board, CV_CHANNEL_UP, &pipeline->call->signature);
    return true;
}

static inline const void *shown_by(const cv_pipeline *pipeline, int seat)
{
    const cv_board *board = pipeline->group->board;
    return seat == board->seat ? pipeline->shown : cv_board_slot(board, CV_CHANNEL_UP, seat)->data;
}

static inline void total(cv_pipeline *pipeline, const cv_slice *slice, const cv_step *step)
{
    cv_board *board = pipeline->group->board;
    if (step->count > 0) {
        uint8_t *out = address_of(pipeline, slice, &step->out);
        const void *so_far = shown_by(pipeline, 0);
        for (int seat = 1; seat < board->seats; seat++, so_far = out)
            combine(pipeline, out, so_far, shown_by(pipeline, seat), step->count);
    }
    cv_board_next_round(board, CV_CHANNEL_UP);
    pipeline->turn[CV_CHANNEL_UP]++;
    /* All have done with the next slot, so its line can be taken back before it is needed. */
    cv_prefetch_to_write(cv_board_slot(board, CV_CHANNEL_UP, board->seat));
}

static void finish(const cv_pipeline *pipeline, cv_slice *slice, const cv_step *step)
{
    const cv_collective *call = pipeline->call;
    uint8_t *sum = address_of(pipeline, slice, &step->out);
    if (!call->user_op && sum == address_of(pipeline, slice, &step->b) &&
        cv_reduce_and_copy(pipeline->kernels, call->signature.dtype, call->signature.op, sum,
                           address_of(pipeline, slice, &step->a),
                           address_of(pipeline, slice, &step[1].out), step->count)) {
        slice->step++;
        slice->steps_left--;
    } else {
        reduce(pipeline, slice, step);
    }
}

static void call_function(cv_pipeline *pipeline, const cv_slice *slice, const cv_step *step)
{
    cv_work work = {.call = pipeline->call,
                    .kernels = pipeline->kernels,
                    .first = slice->index * pipeline->schedule->strategy.slice,
                    .count = step->count,
                    .rank = step->rank,
                    .out = address_of(pipeline, slice, &step->out),
                    .a = address_of(pipeline, slice, &step->a),
                    .b = address_of(pipeline, slice, &step->b)};
    cv_error why;
    if (step->function(&work, &why) != COVEY_OK)
        fail(pipeline, &why);
}

static void settle_dispute(cv_pipeline *pipeline)
{
    cv_error mismatch;
    cv_dispute_describe(pipeline->group->board, pipeline->disputed->channel,
                        &pipeline->call->signature, &mismatch);
    pipeline->disputed = NULL;
    fail(pipeline, &mismatch);
}

static int awaited_seat(const cv_slice *slice)
{
    return slice->step->rank + slice->seats_seen;
}

static inline bool all_posted(cv_pipeline *pipeline, cv_slice *slice, const cv_step *step)
{
    cv_board *board = pipeline->group->board;
    for (int seats = step->count ? (int)step->count : board->seats; slice->seats_seen < seats;
         slice->seats_seen++) {
        int seat = awaited_seat(slice);
        if (seat == board->seat)
            continue;
        if (!cv_board_posted(board, step->channel, seat)) {
            cv_engine *engine = pipeline->group->engine;
            if (engine->core && step->channel != CV_CHANNEL_FEED)
                engine->awaits_other_cores =
                    cv_board_awaits_other_cores(board, step->channel, engine->core);
            return false;
        }
        const cv_signature *theirs = &cv_board_slot(board, step->channel, seat)->signature;
        if (CV_UNLIKELY(!cv_signature_equal(&pipeline->call->signature, theirs)) &&
            !pipeline->disputed) {
            pipeline->disputed = step;
            pipeline->disputed_since = 0;
        }
    }
    slice->seats_seen = 0;
    if (CV_UNLIKELY(pipeline->disputed))
        settle_dispute(pipeline);
    return !pipeline->failed;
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
        reduce(pipeline, slice, step);
        break;
    case CV_STEP_FINISH:
        finish(pipeline, slice, step);
        break;
    case CV_STEP_DIVIDE:
        cv_divide(pipeline->kernels, signature->dtype, address_of(pipeline, slice, &step->out),
                  step->count, step->rank ? step->rank : pipeline->group->size);
        break;
    case CV_STEP_CALL:
        call_function(pipeline, slice, step);
        break;
    case CV_STEP_CHORE:
        return cv_chore_take(pipeline, slice, step);
    case CV_STEP_ENTER:
        if (pipeline->turn[step->channel] != slice->index)
            return false;
        if (step->channel == CV_CHANNEL_FEED)
            cv_board_size_feed(pipeline->group->board, step->bytes);
        break;
    case CV_STEP_CLAIM:
        return cv_feed_has_room(&pipeline->group->board->feed);
    case CV_STEP_POST:
        cv_board_post(pipeline->group->board, step->channel, signature);
        break;
    case CV_STEP_SHOW:
        return show(pipeline, slice, step);
    case CV_STEP_TOTAL:
        total(pipeline, slice, step);
        break;
    case CV_STEP_AWAIT:
        return all_posted(pipeline, slice, step);
    case CV_STEP_NEXT:
    case CV_STEP_LEAVE:
        cv_board_next_round(pipeline->group->board, step->channel);
        pipeline->turn[step->channel] += step->kind == CV_STEP_LEAVE;
        break;
    case CV_STEP_HOUSE:
        cv_loan_house(pipeline->group->board, step->channel, step->rank,
                      address_of(pipeline, slice, &step->a));
        break;
    case CV_STEP_OFFER:
        cv_lending_offer(pipeline, step,
                         pipeline->call->device ? NULL : address_of(pipeline, slice, &step->a));
        break;
    case CV_STEP_BORROW:
        cv_lending_borrow(pipeline, step);
        break;
    case CV_STEP_RETURN:
        return cv_lending_return(pipeline, slice, step);
    }
    return true;
}

/* ---- Slices ---------------------------------------------------------------------------------- */

static uint8_t *scratch_for(cv_workspace *workspace, size_t bytes)
{
    if (bytes > workspace->capacity) {
        bytes = (bytes + CV_CACHE_LINE - 1) / CV_CACHE_LINE * CV_CACHE_LINE;
        free(workspace->scratch);
        workspace->scratch = aligned_alloc(CV_CACHE_LINE, bytes);
        workspace->capacity = workspace->scratch ? bytes : 0;
    }
    return workspace->scratch;
}

static void open_slice(cv_pipeline *pipeline, uint64_t index)
{
    const cv_schedule *schedule = pipeline->schedule;
    const cv_plan *plan = index + 1 < pipeline->slice_count ? &schedule->whole : &schedule->last;
    cv_workspace *workspace = &pipeline->workspaces[index ? index % pipeline->window : 0];
    if (schedule->knows_blocks && index == 0) {
        plan = &schedule->whole;
    } else if (schedule->strategy.irregular) {
        plan = &workspace->plan;
        if (!cv_schedule_plan(schedule, pipeline->call, index, &workspace->plan))
            fail_for_memory(pipeline);
    }
    cv_slice *slice = slice_at(pipeline, index);
    slice->index = index;
    slice->offset = index * schedule->strategy.slice * schedule->element;
    slice->step = plan->steps;
    slice->steps_left = plan->length;
    slice->seats_seen = 0;
    slice->leg_count = 0;
    slice->scratch = scratch_for(workspace, plan->scratch);
    if (CV_UNLIKELY(plan->scratch && !slice->scratch))
        fail_for_memory(pipeline);
}

static void close_slice(cv_pipeline *pipeline)
{
    const cv_strategy *strategy = &pipeline->schedule->strategy;
    if (pipeline->oldest++ == 0 && strategy->learned_extent)
        pipeline->slice_count =
            cv_strategy_slices(strategy, strategy->learned_extent(pipeline->call));
}

bool cv_pipeline_advance_detour(cv_pipeline *pipeline)
{
    if (pipeline->failed)
        return false;
    if (pipeline->call->device)
        return cv_device_call_advance(pipeline);
    pipeline->detour = !pipeline->schedule->strategy.prepare(pipeline->call);
    return pipeline->detour || cv_pipeline_advance_slices(pipeline);
}

bool cv_pipeline_advance_slices(cv_pipeline *pipeline)
{
    bool moved = false;
    uint64_t end = cv_min(pipeline->oldest + pipeline->window, pipeline->slice_count);
    for (uint64_t index = pipeline->oldest; index < end && !pipeline->failed; index++) {
        if (index == pipeline->next)
            open_slice(pipeline, pipeline->next++);
        cv_slice *slice = slice_at(pipeline, index);
        while (slice->steps_left > 0 && !pipeline->failed &&
               take_step(pipeline, slice, slice->step)) {
            slice->step++;
            slice->steps_left--;
            moved = true;
        }
        if (slice->steps_left == 0 && index == pipeline->oldest) {
            close_slice(pipeline);
            moved = true;
        }
    }
    cv_board *board = pipeline->group->board;
    if (board && board->unannounced)
        cv_board_announce(board);
    return moved;
}

bool cv_pipeline_tick(cv_pipeline *pipeline)
{
    cv_engine *engine = pipeline->group->engine;
    if (pipeline->disputed && pipeline->disputed_since == 0)
        pipeline->disputed_since = engine->now;
    if (pipeline->disputed && cv_engine_due(engine, pipeline->disputed_since + DISPUTE_TIME))
        settle_dispute(pipeline);

    size_t bytes = 0;
    for (uint64_t index = pipeline->oldest; index < pipeline->next; index++) {
        const cv_slice *slice = slice_at(pipeline, index);
        for (int i = 0; i < slice->leg_count; i++)
            bytes += slice->legs[i].transfer.moved;
    }
    bool moved = bytes != pipeline->bytes_seen;
    pipeline->bytes_seen = bytes;
    return moved;
}

void cv_pipeline_cancel(cv_pipeline *pipeline)
{
    if (pipeline->group->board)
        cv_loans_revoke(pipeline->group->board);
    for (; pipeline->oldest < pipeline->next; pipeline->oldest++) {
        cv_slice *slice = slice_at(pipeline, pipeline->oldest);
        for (int i = 0; i < slice->leg_count; i++) {
            if (slice->legs[i].sending)
                cv_send_cancel(&slice->legs[i].transfer);
            else
                cv_receive_cancel(&slice->legs[i].transfer);
        }
    }
}

static bool stands_at(const cv_slice *slice, cv_step_kind kind)
{
    return slice->steps_left > 0 && slice->step->kind == kind;
}

/* The seat that holds a slice up on the board, or -1. */
static int seat_in_the_way(const cv_board *board, const cv_slice *slice)
{
    if (stands_at(slice, CV_STEP_CLAIM))
        return cv_feed_straggler(&board->feed);
    if (stands_at(slice, CV_STEP_RETURN))
        return cv_loan_revoked(board, slice->step->channel);
    if (stands_at(slice, CV_STEP_AWAIT) &&
        !cv_board_posted(board, slice->step->channel, awaited_seat(slice)))
        return awaited_seat(slice);
    return -1;
}

int cv_pipeline_awaited(const cv_pipeline *pipeline)
{
    if (pipeline->oldest == pipeline->next)
        return COVEY_NO_PEER;
    const cv_board *board = pipeline->group->board;
    const cv_slice *slice = slice_at(pipeline, pipeline->oldest);
    int seat = seat_in_the_way(board, slice);
    if (seat >= 0)
        return board->ranks[seat];
    const cv_leg *leg = busy_leg(slice);
    return leg ? leg->rank : COVEY_NO_PEER;
}

bool cv_pipeline_needs(const cv_pipeline *pipeline, int rank)
{
    if (cv_pipeline_awaited(pipeline) != rank)
        return false;
    const cv_leg *leg = busy_leg(slice_at(pipeline, pipeline->oldest));
    if (!leg || leg->rank != rank)
        return true;
    return leg->transfer.state != CV_TRANSFER_MOVING;
}

bool cv_pipeline_prepare_sleep(cv_pipeline *pipeline)
{
    cv_board *board = pipeline->group->board;
    if (pipeline->call->device && pipeline->call->device->waiting)
        cv_request_look_again(&pipeline->call->request);
    for (uint64_t index = pipeline->oldest; index < pipeline->next; index++) {
        const cv_slice *slice = slice_at(pipeline, index);
        if (stands_at(slice, CV_STEP_AWAIT) &&
            !cv_board_prepare_sleep(board, slice->step->channel, awaited_seat(slice)))
            return false;
        if (stands_at(slice, CV_STEP_CLAIM) && !cv_board_prepare_sleep_for_room(board))
            return false;
    }
    return true;
}
