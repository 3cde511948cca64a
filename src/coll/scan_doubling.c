/* Hillis and Steele's scan: in each of log2(n) rounds, a rank's sum reaches twice as far back. */
#include "coll/algorithms.h"

void cv_scan_doubling(const cv_cut *cut)
{
    cv_plan *plan = cut->plan;
    int rank = cut->layout->rank, size = cut->layout->size;
    bool inclusive = cv_scan_is_inclusive(cut);
    size_t count = cut->count;

    /* What a rank passes on always includes its own data. */
    cv_place sum = inclusive ? CV_RECV : cv_plan_reserve(plan, count), so_far = CV_SEND;
    uint32_t round = 0;
    for (int distance = 1; distance < size; distance *= 2, round++) {
        cv_place theirs = cv_plan_scratch(plan, count);
        if (rank >= distance)
            cv_plan_receive(plan, theirs, count, rank - distance, round);
        if (rank + distance < size)
            cv_plan_send(plan, so_far, count, rank + distance, round);
        cv_plan_fence(plan);
        if (rank < distance)
            continue;
        cv_plan_reduce(plan, sum, theirs, so_far, count);
        so_far = sum;
        if (!inclusive && distance == 1)
            cv_plan_move(plan, CV_STEP_ADOPT, CV_RECV, theirs, count);
        else if (!inclusive)
            cv_plan_reduce(plan, CV_RECV, theirs, CV_RECV, count);
    }
    if (rank == 0 && inclusive)
        cv_plan_move(plan, CV_STEP_ADOPT, CV_RECV, CV_SEND, count);
    if (rank + inclusive > 1)
        cv_cut_average(cut, (cv_portion){CV_RECV, count}, rank + inclusive);
}
