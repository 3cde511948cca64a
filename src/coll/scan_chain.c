/* The sum goes from each rank to the next. Every rank sends once, and slices hide the length. */
#include "coll/algorithms.h"

void cv_scan_chain(const cv_cut *cut)
{
    cv_plan *plan = cut->plan;
    int rank = cut->layout->rank;
    bool inclusive = cv_scan_is_inclusive(cut), last = rank + 1 == cut->layout->size;
    size_t count = cut->count;

    cv_place sum = CV_SEND, before = CV_SEND;
    if (rank > 0) {
        before = cv_plan_reserve(plan, count);
        sum = inclusive ? CV_RECV : cv_plan_scratch(plan, count);
        cv_plan_receive(plan, before, count, rank - 1, 0);
        cv_plan_fence(plan);
        if (inclusive || !last)
            cv_plan_reduce(plan, sum, before, CV_SEND, count);
    }
    if (!last)
        cv_plan_send(plan, sum, count, rank + 1, 0);
    cv_plan_fence(plan);

    if (inclusive ? rank == 0 : rank > 0)
        cv_plan_move(plan, CV_STEP_ADOPT, CV_RECV, before, count);
    if (rank + inclusive > 1)
        cv_cut_average(cut, (cv_portion){CV_RECV, count}, rank + inclusive);
}
