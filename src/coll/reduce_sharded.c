/* Every seat reduces a shard and feeds it to the root, which would otherwise do all the work. */
#include "coll/algorithms.h"

static void collect(const cv_cut *cut)
{
    cv_plan *plan = cut->plan;
    cv_plan_board(plan, CV_STEP_AWAIT, CV_CHANNEL_FEED);
    for (int seat = 0; seat < cut->layout->seats; seat++) {
        cv_range shard = cv_range_part(cut->count, cut->layout->seats, seat);
        cv_plan_move(plan, CV_STEP_DELIVER, cv_plan_at(plan, CV_RECV, shard.first),
                     cv_plan_fed(seat), shard.count);
    }
}

void cv_reduce_sharded(const cv_cut *cut)
{
    cv_plan *plan = cut->plan;
    int seat = cut->layout->seat, seats = cut->layout->seats;
    cv_range mine = cv_range_part(cut->count, seats, seat);
    size_t after = mine.first + mine.count;
    cv_place slot = cv_plan_slot(plan, CV_CHANNEL_UP, seat, cut->count);
    cv_plan_board(plan, CV_STEP_ENTER, CV_CHANNEL_UP);
    cv_plan_move(plan, CV_STEP_COPY, slot, CV_SEND, mine.first);
    cv_plan_move(plan, CV_STEP_COPY, cv_plan_at(plan, slot, after),
                 cv_plan_at(plan, CV_SEND, after), cut->count - after);
    cv_plan_board(plan, CV_STEP_POST, CV_CHANNEL_UP);
    cv_plan_board(plan, CV_STEP_AWAIT, CV_CHANNEL_UP);

    cv_portion sum = {cv_plan_fed(seat), mine.count};
    cv_plan_enter_feed(plan, cv_range_part(cut->count, seats, seats - 1).count);
    cv_plan_board(plan, CV_STEP_CLAIM, CV_CHANNEL_FEED);
    cv_cut_reduce_seats(cut, sum, cv_plan_at(plan, CV_SEND, mine.first),
                        cv_plan_at(plan, slot, mine.first), seats);
    cv_cut_average(cut, sum, seats);
    cv_plan_board(plan, CV_STEP_LEAVE, CV_CHANNEL_UP);
    cv_plan_board(plan, CV_STEP_POST, CV_CHANNEL_FEED);
    if (seat == cut->root)
        collect(cut);
    cv_plan_board(plan, CV_STEP_LEAVE, CV_CHANNEL_FEED);
}
