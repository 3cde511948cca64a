/* The root feeds all the blocks and is done; every other rank copies its own. */
#include "coll/algorithms.h"

void cv_scatter_direct(const cv_cut *cut)
{
    cv_plan *plan = cut->plan;
    int me = cut->layout->seat;
    cv_portion own = cv_cut_block(cut, CV_AREA_SEND, me);
    cv_plan_enter_feed(plan, (size_t)cut->layout->seats * cut->count);
    if (me == cut->root) {
        cv_cut_feed_blocks(cut);
    } else {
        cv_plan_await(plan, CV_CHANNEL_FEED, cut->root, 1);
        own.at = cv_cut_fed_block(cut, cut->root, me);
    }
    cv_plan_move(plan, CV_STEP_DELIVER, CV_RECV, own.at, own.count);
    cv_plan_board(plan, CV_STEP_LEAVE, CV_CHANNEL_FEED);
}
