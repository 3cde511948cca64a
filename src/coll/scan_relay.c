/* Each rank adds its data to the sum that the one before it feeds: one reduction for each. */
#include "coll/algorithms.h"

static void relay(const cv_cut *cut, int seat)
{
    cv_plan *plan = cut->plan;
    cv_place before = cv_plan_fed(seat - 1);
    bool last = seat + 1 == cut->layout->seats;
    cv_plan_await(plan, CV_CHANNEL_FEED, seat - 1, 1);
    if (cv_scan_is_inclusive(cut)) {
        cv_plan_reduce(plan, CV_RECV, before, CV_SEND, cut->count);
        if (!last)
            cv_cut_feed(cut, (cv_portion){CV_RECV, cut->count});
        return;
    }
    if (!last) {
        cv_plan_board(plan, CV_STEP_CLAIM, CV_CHANNEL_FEED);
        cv_plan_reduce(plan, cv_plan_fed(seat), before, CV_SEND, cut->count);
        cv_plan_board(plan, CV_STEP_POST, CV_CHANNEL_FEED);
    }
    cv_plan_move(plan, CV_STEP_ADOPT, CV_RECV, before, cut->count);
}

void cv_scan_relay(const cv_cut *cut)
{
    int seat = cut->layout->seat, operands = seat + cv_scan_is_inclusive(cut);
    cv_plan_enter_feed(cut->plan, cut->count);
    if (seat > 0)
        relay(cut, seat);
    else
        cv_cut_feed(cut, (cv_portion){CV_SEND, cut->count});
    cv_plan_board(cut->plan, CV_STEP_LEAVE, CV_CHANNEL_FEED);
    if (seat == 0 && operands == 1)
        cv_plan_move(cut->plan, CV_STEP_ADOPT, CV_RECV, CV_SEND, cut->count);
    if (operands > 1)
        cv_cut_average(cut, (cv_portion){CV_RECV, cut->count}, operands);
}
