/* Every rank feeds its blocks for the others, and copies its own from each of their feeds. */
#include "coll/algorithms.h"

void cv_alltoall_direct(const cv_cut *cut)
{
    cv_plan *plan = cut->plan;
    int me = cut->layout->seat;
    cv_plan_enter_feed(plan, (size_t)cut->layout->seats * cut->count);
    cv_cut_feed_blocks(cut);
    cv_plan_move(plan, CV_STEP_DELIVER, cv_cut_block(cut, CV_AREA_RECV, me).at,
                 cv_cut_block(cut, CV_AREA_SEND, me).at, cut->count);
    cv_cut_collect(cut, (size_t)me * cut->count);
    cv_plan_board(plan, CV_STEP_LEAVE, CV_CHANNEL_FEED);
}
