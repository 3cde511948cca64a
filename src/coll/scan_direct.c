/* Every rank feeds its data, and reduces that of the ranks before it: none waits for a result. */
#include "coll/algorithms.h"

void cv_scan_direct(const cv_cut *cut)
{
    cv_plan *plan = cut->plan;
    int seat = cut->layout->seat, operands = seat + cv_scan_is_inclusive(cut);
    cv_portion result = {CV_RECV, cut->count};
    cv_plan_enter_feed(plan, cut->count);
    if (seat + 1 < cut->layout->seats)
        cv_cut_feed(cut, (cv_portion){CV_SEND, cut->count});
    if (seat > 0)
        cv_plan_await(plan, CV_CHANNEL_FEED, 0, seat);
    cv_cut_reduce_seats(cut, result, CV_SEND, cv_plan_fed(0), operands);
    cv_plan_board(plan, CV_STEP_LEAVE, CV_CHANNEL_FEED);
    if (operands > 1)
        cv_cut_average(cut, result, operands);
}
