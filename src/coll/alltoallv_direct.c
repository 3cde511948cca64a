/*
 * No rank knows the longest block, so they cannot agree on a number of rounds on the board. They
 * take one. In it each pair has a cell of a fixed size, for the block's length and, if it is short,
 * the block. Longer ones go as messages.
 */
#include "coll/algorithms.h"

#define HEADING sizeof(size_t)

static covey_status check_length(const cv_work *work, cv_error *error)
{
    const cv_group *group = work->call->request.group;
    size_t sent;
    memcpy(&sent, work->a, sizeof sent);
    if (sent == work->count)
        return COVEY_OK;
    int sender = cv_group_world_rank(group, work->rank);
    return cv_blame(error, COVEY_ERR_MISMATCH, sender,
                    "%s mismatch: rank %d sends %zu elements to rank %d, which expects %zu",
                    cv_signature_name(&work->call->signature).text, sender, sent,
                    cv_group_world_rank(group, group->rank), work->count);
}

static cv_place cell_of(int from, int to, size_t cell)
{
    cv_place place = cv_plan_fed(from);
    place.offset = (size_t)to * cell;
    return place;
}

/* In bytes. */
static void swap_cells(const cv_cut *cut, size_t element, size_t cell, size_t longest)
{
    cv_plan *plan = cut->plan;
    int me = cut->layout->seat, seats = cut->layout->seats;
    cv_plan_enter_feed(plan, (size_t)seats * cell);
    cv_plan_board(plan, CV_STEP_CLAIM, CV_CHANNEL_FEED);
    for (int seat = 0; seat < seats; seat++) {
        const cv_range *block = &cut->blocks->send[seat];
        cv_place to = cell_of(me, seat, cell);
        if (seat != me)
            cv_plan_move(plan, CV_STEP_COPY, to, cv_plan_memory(&block->count), HEADING);
        if (seat != me && block->count <= longest)
            cv_plan_move(plan, CV_STEP_COPY, cv_plan_at(plan, to, HEADING),
                         cv_plan_at(plan, CV_SEND, block->first * element), block->count * element);
    }
    cv_plan_board(plan, CV_STEP_POST, CV_CHANNEL_FEED);
    cv_plan_board(plan, CV_STEP_AWAIT, CV_CHANNEL_FEED);
    for (int seat = 0; seat < seats; seat++) {
        cv_range block = cut->blocks->recv[seat];
        cv_place from = cell_of(seat, me, cell), none = cv_plan_memory(NULL);
        if (seat != me)
            cv_plan_call(plan, check_length, none, from, none, block.count, seat);
        if (seat != me && block.count <= longest)
            cv_plan_move(plan, CV_STEP_COPY, cv_plan_at(plan, CV_RECV, block.first * element),
                         cv_plan_at(plan, from, HEADING), block.count * element);
    }
    cv_plan_board(plan, CV_STEP_LEAVE, CV_CHANNEL_FEED);
}

void cv_alltoallv_direct(const cv_cut *cut)
{
    size_t element = cut->plan->element;
    size_t cell = cv_max(cut->layout->segment / (size_t)cut->layout->seats / 64 * 64, 64);
    size_t longest = (cell - HEADING) / element;
    if (cut->first == 0) {
        cut->plan->element = 1;
        swap_cells(cut, element, cell, longest);
        cut->plan->element = element;
    }
    cv_alltoall_exchange(cut, longest + 1);
}
