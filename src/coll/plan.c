#include "coll/plan.h"

#include <stdlib.h>

void cv_plan_reset(cv_plan *plan, size_t element)
{
    *plan = (cv_plan){.element = element, .capacity = plan->capacity, .steps = plan->steps};
}

void cv_plan_free(cv_plan *plan)
{
    free(plan->steps);
}

static bool grow(cv_plan *plan)
{
    size_t capacity = cv_max(16, 2 * plan->capacity);
    cv_step *steps = realloc(plan->steps, capacity * sizeof *steps);
    if (steps) {
        plan->steps = steps;
        plan->capacity = capacity;
    }
    return steps != NULL;
}

void cv_plan_append(cv_plan *plan, const cv_step *step)
{
    if (plan->length == plan->capacity && !grow(plan))
        plan->failed = true;
    else
        plan->steps[plan->length++] = *step;
}

static inline void add(cv_plan *plan, cv_step step)
{
    plan->legs += step.kind == CV_STEP_SEND || step.kind == CV_STEP_RECEIVE;
    if (plan->legs > CV_PLAN_LEGS || (plan->length == plan->capacity && !grow(plan))) {
        plan->failed = true;
        return;
    }
    step.bytes = step.count * plan->element;
    plan->steps[plan->length++] = step;
}

/* Empty messages are still sent, for the signature that they carry; empty work is left out. */
static inline void add_work(cv_plan *plan, cv_step step)
{
    if (step.count > 0)
        add(plan, step);
}

cv_place cv_plan_scratch(cv_plan *plan, size_t count)
{
    plan->scratch = cv_max(plan->scratch, plan->reserved + count * plan->element);
    return (cv_place){.area = CV_AREA_SCRATCH, .offset = plan->reserved};
}

cv_place cv_plan_reserve(cv_plan *plan, size_t count)
{
    plan->reserved = (plan->scratch + CV_CACHE_LINE - 1) / CV_CACHE_LINE * CV_CACHE_LINE;
    cv_place place = cv_plan_scratch(plan, count);
    plan->reserved = (plan->scratch + CV_CACHE_LINE - 1) / CV_CACHE_LINE * CV_CACHE_LINE;
    return place;
}

cv_place cv_plan_slot(const cv_plan *plan, cv_channel channel, int seat, size_t count)
{
    size_t offset = count * plan->element <= CV_SLOT_INLINE ? 0 : CV_SLOT_INLINE;
    return (cv_place){.area = (cv_area)channel, .seat = seat, .offset = offset};
}

void cv_plan_send(cv_plan *plan, cv_place from, size_t count, int rank, uint32_t round)
{
    add(plan,
        (cv_step){.kind = CV_STEP_SEND, .rank = rank, .round = round, .count = count, .a = from});
}

void cv_plan_receive(cv_plan *plan, cv_place to, size_t count, int rank, uint32_t round)
{
    add(plan,
        (cv_step){
            .kind = CV_STEP_RECEIVE, .rank = rank, .round = round, .count = count, .out = to});
}

void cv_plan_send_parcel(cv_plan *plan, cv_place from, int rank, uint32_t round)
{
    add(plan,
        (cv_step){.kind = CV_STEP_SEND, .parcel = true, .rank = rank, .round = round, .a = from});
}

void cv_plan_receive_parcel(cv_plan *plan, cv_place to, size_t most, int rank, uint32_t round)
{
    add(plan, (cv_step){.kind = CV_STEP_RECEIVE,
                        .parcel = true,
                        .rank = rank,
                        .round = round,
                        .count = most,
                        .out = to});
}

void cv_plan_fence(cv_plan *plan)
{
    if (plan->legs > 0)
        add(plan, (cv_step){.kind = CV_STEP_FENCE});
    plan->legs = 0;
}

void cv_plan_move(cv_plan *plan, cv_step_kind kind, cv_place to, cv_place from, size_t count)
{
    add_work(plan, (cv_step){.kind = kind, .count = count, .out = to, .a = from});
}

void cv_plan_reduce(cv_plan *plan, cv_place out, cv_place a, cv_place b, size_t count)
{
    add_work(plan, (cv_step){.kind = CV_STEP_REDUCE, .count = count, .out = out, .a = a, .b = b});
}

void cv_plan_finish(cv_plan *plan, cv_place result, cv_place out, cv_place a, cv_place b,
                    size_t count)
{
    add_work(plan, (cv_step){.kind = CV_STEP_FINISH, .count = count, .out = out, .a = a, .b = b});
    cv_plan_move(plan, CV_STEP_DELIVER, result, out, count);
}

void cv_plan_divide(cv_plan *plan, cv_place data, size_t count)
{
    cv_plan_divide_by(plan, data, count, 0);
}

void cv_plan_divide_by(cv_plan *plan, cv_place data, size_t count, int ranks)
{
    add_work(plan, (cv_step){.kind = CV_STEP_DIVIDE, .rank = ranks, .count = count, .out = data});
}

void cv_plan_call(cv_plan *plan, cv_work_fn *function, cv_place out, cv_place a, cv_place b,
                  size_t count, int rank)
{
    add(plan, (cv_step){.kind = CV_STEP_CALL,
                        .function = function,
                        .out = out,
                        .a = a,
                        .b = b,
                        .count = count,
                        .rank = rank});
}

void cv_plan_board(cv_plan *plan, cv_step_kind kind, cv_channel channel)
{
    add(plan, (cv_step){.kind = kind, .channel = channel});
}

void cv_plan_enter_feed(cv_plan *plan, size_t count)
{
    add(plan, (cv_step){.kind = CV_STEP_ENTER, .channel = CV_CHANNEL_FEED, .count = count});
}

void cv_plan_inline_round(cv_plan *plan, cv_place out, cv_place in, size_t count)
{
    add(plan, (cv_step){.kind = CV_STEP_SHOW, .count = count, .a = in});
    cv_plan_board(plan, CV_STEP_AWAIT, CV_CHANNEL_UP);
    add(plan, (cv_step){.kind = CV_STEP_TOTAL, .count = count, .out = out});
}

void cv_plan_await(cv_plan *plan, cv_channel channel, int first_seat, int seats)
{
    add(plan,
        (cv_step){
            .kind = CV_STEP_AWAIT, .channel = channel, .rank = first_seat, .count = (size_t)seats});
}
