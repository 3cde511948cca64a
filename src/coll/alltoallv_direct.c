/*
 * As cv_alltoall_direct, but no rank knows the longest block, and so the number of slices. Each
 * pair has a cell of a fixed size in a round. In the first, a heading in it gives the length of the
 * block, for the receiver to check, and of the sender's longest.
 */
#include "coll/algorithms.h"

typedef struct heading {
    size_t count, longest;
} heading;

static size_t cell_bytes(const cv_layout *layout)
{
    return cv_max(layout->segment / (size_t)layout->seats / 64 * 64, 64);
}

size_t cv_alltoallv_direct_slice(const cv_layout *layout)
{
    return cell_bytes(layout) - sizeof(heading);
}

static covey_status write_heading(const cv_work *work, cv_error *error)
{
    (void)error;
    const cv_blocks *blocks = work->call->data;
    memcpy(work->out, &(heading){work->count, blocks->longest}, sizeof(heading));
    return COVEY_OK;
}

static covey_status read_heading(const cv_work *work, cv_error *error)
{
    const cv_group *group = work->call->request.group;
    cv_blocks *blocks = work->call->data;
    heading said;
    memcpy(&said, work->a, sizeof said);
    blocks->longest = cv_max(blocks->longest, said.longest);
    if (said.count == work->count)
        return COVEY_OK;
    int sender = cv_group_world_rank(group, work->rank);
    return cv_blame(error, COVEY_ERR_MISMATCH, sender,
                    "%s mismatch: rank %d sends %zu elements to rank %d, which expects %zu",
                    cv_signature_name(&work->call->signature).text, sender, said.count,
                    cv_group_world_rank(group, group->rank), work->count);
}

static cv_place cell_of(int from, int to, size_t cell)
{
    cv_place place = cv_plan_fed(from);
    place.offset = (size_t)to * cell;
    return place;
}

void cv_alltoallv_direct(const cv_cut *cut)
{
    cv_plan *plan = cut->plan;
    const cv_place none = cv_plan_memory(NULL);
    int me = cut->layout->seat, seats = cut->layout->seats;
    size_t cell = cell_bytes(cut->layout);
    size_t skipped = cut->first == 0 ? sizeof(heading) / plan->element : 0;

    cv_plan_enter_feed(plan, (size_t)seats * cell / plan->element);
    cv_plan_board(plan, CV_STEP_CLAIM, CV_CHANNEL_FEED);
    for (int seat = (me + 1) % seats; seat != me; seat = (seat + 1) % seats) {
        cv_portion block = cv_cut_block(cut, CV_AREA_SEND, seat);
        cv_place to = cell_of(me, seat, cell);
        if (cut->first == 0)
            cv_plan_call(plan, write_heading, to, none, none, cut->blocks->send[seat].count, seat);
        cv_plan_move(plan, CV_STEP_COPY, cv_plan_at(plan, to, skipped), block.at, block.count);
    }
    cv_plan_board(plan, CV_STEP_POST, CV_CHANNEL_FEED);
    cv_portion own = cv_cut_block(cut, CV_AREA_RECV, me);
    cv_plan_move(plan, CV_STEP_DELIVER, own.at, cv_cut_block(cut, CV_AREA_SEND, me).at, own.count);

    cv_plan_board(plan, CV_STEP_AWAIT, CV_CHANNEL_FEED);
    for (int seat = (me + 1) % seats; seat != me; seat = (seat + 1) % seats) {
        cv_portion block = cv_cut_block(cut, CV_AREA_RECV, seat);
        cv_place from = cell_of(seat, me, cell);
        if (cut->first == 0)
            cv_plan_call(plan, read_heading, none, from, none, cut->blocks->recv[seat].count, seat);
        cv_plan_move(plan, CV_STEP_DELIVER, block.at, cv_plan_at(plan, from, skipped), block.count);
    }
    cv_plan_board(plan, CV_STEP_LEAVE, CV_CHANNEL_FEED);
}
