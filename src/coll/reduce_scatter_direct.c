/* Every rank feeds its blocks for the others, and reduces its own from all their feeds. */
#include "coll/algorithms.h"

void cv_reduce_scatter_direct(const cv_cut *cut)
{
    cv_plan *plan = cut->plan;
    int me = cut->layout->seat, seats = cut->layout->seats;
    cv_portion own = cv_cut_block(cut, CV_AREA_SEND, me), result = {CV_RECV, own.count};
    cv_plan_enter_feed(plan, (size_t)seats * cut->count);
    cv_cut_feed_blocks(cut);
    cv_plan_board(plan, CV_STEP_AWAIT, CV_CHANNEL_FEED);
    cv_cut_reduce_seats(cut, result, own.at, cv_cut_fed_block(cut, 0, me), seats);
    cv_plan_board(plan, CV_STEP_LEAVE, CV_CHANNEL_FEED);
    cv_cut_average(cut, result, seats);
}
