/* Every other rank feeds its block and is done; the root copies them. */
#include "coll/algorithms.h"

void cv_gather_direct(const cv_cut *cut)
{
    cv_plan *plan = cut->plan;
    cv_portion own = cv_cut_block(cut, CV_AREA_RECV, cut->layout->seat);
    cv_plan_enter_feed(plan, cut->count);
    if (cut->layout->seat == cut->root) {
        cv_plan_move(plan, CV_STEP_DELIVER, own.at, CV_SEND, own.count);
        cv_cut_collect(cut, 0);
    } else {
        cv_cut_feed(cut, (cv_portion){CV_SEND, own.count});
    }
    cv_plan_board(plan, CV_STEP_LEAVE, CV_CHANNEL_FEED);
}
