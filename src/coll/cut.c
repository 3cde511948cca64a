#include "coll/cut.h"

void cv_cut_plan(cv_plan *plan, const cv_strategy *strategy, const cv_collective *call,
                 cv_range part)
{
    strategy->algorithm(&(cv_cut){.plan = plan,
                                  .strategy = strategy,
                                  .layout = strategy->layout,
                                  .call = call,
                                  .blocks = call->data,
                                  .first = part.first,
                                  .count = part.count,
                                  .root = cv_signature_root(&call->signature)});
}

cv_portion cv_cut_block(const cv_cut *cut, cv_area area, int rank)
{
    cv_place buffer = {.area = area};
    if (!cut->blocks)
        return (cv_portion){cv_plan_at(cut->plan, buffer, (size_t)rank * cut->strategy->extent),
                            cut->count};
    cv_range block = area == CV_AREA_SEND ? cut->blocks->send[rank] : cut->blocks->recv[rank];
    size_t left = block.count - cv_min(block.count, cut->first);
    return (cv_portion){cv_plan_at(cut->plan, buffer, block.first), cv_min(left, cut->count)};
}

static int rank_at(const cv_cut *cut, int position)
{
    return cut->layout->by_host[position % cut->layout->size];
}

size_t cv_cut_packed_count(const cv_cut *cut, int position, int ranks)
{
    if (!cut->blocks)
        return (size_t)ranks * cut->count;
    size_t count = 0;
    for (int i = 0; i < ranks; i++)
        count += cv_cut_count(cut, rank_at(cut, position + i));
    return count;
}

void cv_cut_pack(const cv_cut *cut, cv_place packed, cv_area area, int position, int ranks)
{
    for (int i = 0; i < ranks; i++) {
        cv_portion block = cv_cut_block(cut, area, rank_at(cut, position + i));
        cv_plan_move(cut->plan, CV_STEP_COPY, packed, block.at, block.count);
        packed = cv_plan_at(cut->plan, packed, block.count);
    }
}

void cv_cut_unpack(const cv_cut *cut, cv_place packed, int position, int ranks)
{
    for (int i = 0; i < ranks; i++) {
        cv_portion block = cv_cut_block(cut, CV_AREA_RECV, rank_at(cut, position + i));
        cv_plan_move(cut->plan, CV_STEP_COPY, block.at, packed, block.count);
        packed = cv_plan_at(cut->plan, packed, block.count);
    }
}

void cv_cut_send(const cv_cut *cut, cv_portion from, int rank, uint32_t round)
{
    if (from.count > 0 || cut->first == 0)
        cv_plan_send(cut->plan, from.at, from.count, rank, round);
}

void cv_cut_receive(const cv_cut *cut, cv_portion to, int rank, uint32_t round)
{
    if (to.count > 0 || cut->first == 0)
        cv_plan_receive(cut->plan, to.at, to.count, rank, round);
}

void cv_cut_feed(const cv_cut *cut, cv_portion from)
{
    cv_plan_board(cut->plan, CV_STEP_CLAIM, CV_CHANNEL_FEED);
    cv_plan_move(cut->plan, CV_STEP_COPY, cv_plan_fed(cut->layout->seat), from.at, from.count);
    cv_plan_board(cut->plan, CV_STEP_POST, CV_CHANNEL_FEED);
}

cv_place cv_cut_fed_block(const cv_cut *cut, int from, int to)
{
    return cv_plan_at(cut->plan, cv_plan_fed(from), (size_t)to * cut->count);
}

void cv_cut_feed_blocks(const cv_cut *cut)
{
    int me = cut->layout->seat;
    cv_plan_board(cut->plan, CV_STEP_CLAIM, CV_CHANNEL_FEED);
    for (int seat = 0; seat < cut->layout->seats; seat++) {
        cv_portion block = cv_cut_block(cut, CV_AREA_SEND, seat);
        if (seat != me)
            cv_plan_move(cut->plan, CV_STEP_COPY, cv_cut_fed_block(cut, me, seat), block.at,
                         block.count);
    }
    cv_plan_board(cut->plan, CV_STEP_POST, CV_CHANNEL_FEED);
}

void cv_cut_collect(const cv_cut *cut, size_t offset)
{
    cv_plan *plan = cut->plan;
    cv_plan_board(plan, CV_STEP_AWAIT, CV_CHANNEL_FEED);
    for (int seat = 0; seat < cut->layout->seats; seat++) {
        cv_portion block = cv_cut_block(cut, CV_AREA_RECV, seat);
        if (seat != cut->layout->seat)
            cv_plan_move(plan, CV_STEP_DELIVER, block.at,
                         cv_plan_at(plan, cv_plan_fed(seat), offset), block.count);
    }
}

void cv_cut_reduce_seats(const cv_cut *cut, cv_portion out, cv_place own, cv_place theirs,
                         int seats)
{
    cv_plan *plan = cut->plan;
    int me = cut->layout->seat;
    theirs.seat = 0;
    cv_place so_far = me == 0 ? own : theirs;
    if (seats == 1)
        cv_plan_move(plan, CV_STEP_ADOPT, out.at, so_far, out.count);
    for (int seat = 1; seat < seats; seat++) {
        bool own_still_needed = cut->call->in_place && seat < me && me < seats;
        cv_place sum = own_still_needed ? cv_plan_scratch(plan, out.count) : out.at;
        theirs.seat = seat;
        cv_plan_reduce(plan, sum, so_far, seat == me ? own : theirs, out.count);
        so_far = sum;
    }
}

void cv_cut_average(const cv_cut *cut, cv_portion sum, int ranks)
{
    if (cut->call->signature.op == COVEY_AVG)
        cv_plan_divide_by(cut->plan, sum.at, sum.count, ranks);
}
