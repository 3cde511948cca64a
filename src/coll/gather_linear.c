/* Every block goes straight to the root, and lands in its buffer. */
#include "coll/algorithms.h"

void cv_gather_linear(const cv_cut *cut)
{
    int me = cut->layout->rank;
    cv_portion own = cv_cut_block(cut, CV_AREA_RECV, me);
    if (me != cut->root) {
        cv_cut_send(cut, (cv_portion){CV_SEND, own.count}, cut->root, 0);
        cv_plan_fence(cut->plan);
        return;
    }
    for (int rank = 0; rank < cut->layout->size; rank++) {
        if (rank != me)
            cv_cut_receive(cut, cv_cut_block(cut, CV_AREA_RECV, rank), rank, 0);
        if (cut->plan->legs == CV_PLAN_LEGS)
            cv_plan_fence(cut->plan);
    }
    cv_plan_move(cut->plan, CV_STEP_DELIVER, own.at, CV_SEND, own.count);
    cv_plan_fence(cut->plan);
}
