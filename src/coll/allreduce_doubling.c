/*
 * Recursive doubling: in each of log2(n) rounds, ranks swap all their data with a partner. No
 * algorithm has fewer rounds. Partners get the same bits because both put the lower one first.
 */
#include "coll/allreduce.h"
#include "coll/fold.h"

void cv_allreduce_doubling(cv_plan *plan, const cv_team *team, cv_place in, cv_place out,
                           size_t count)
{
    cv_fold fold = cv_fold_in(plan, team, &in, out, count);
    uint32_t round = CV_FOLD_ROUNDS;
    for (int distance = 1; fold.me >= 0 && distance < fold.size; distance *= 2, round++) {
        int partner = cv_fold_rank(&fold, fold.me ^ distance);
        cv_place theirs = cv_plan_scratch(plan, count);
        cv_plan_receive(plan, theirs, count, partner, round);
        cv_plan_send(plan, in, count, partner, round);
        cv_plan_fence(plan);
        cv_plan_merge(plan, out, in, theirs, fold.me & distance, count);
        in = out;
    }
    cv_fold_out(plan, &fold, out, count);
}
