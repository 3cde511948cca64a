#include "coll/fold.h"

cv_fold cv_fold_in(cv_plan *plan, const cv_team *team, cv_place *in, cv_place out, size_t count)
{
    cv_fold fold = {.team = team, .size = 1};
    while (fold.size * 2 <= team->size)
        fold.size *= 2;
    fold.pairs = team->size - fold.size;

    if (team->me >= 2 * fold.pairs) {
        fold.me = team->me - fold.pairs;
    } else if (team->me % 2 == 0) {
        fold.me = -1;
        cv_plan_send(plan, *in, count, team->ranks[team->me + 1], 0);
        cv_plan_fence(plan);
    } else {
        fold.me = team->me / 2;
        cv_place theirs = cv_plan_scratch(plan, count);
        cv_plan_receive(plan, theirs, count, team->ranks[team->me - 1], 0);
        cv_plan_fence(plan);
        cv_plan_reduce(plan, out, theirs, *in, count);
        *in = out;
    }
    return fold;
}

void cv_fold_out(cv_plan *plan, const cv_fold *fold, cv_place out, size_t count)
{
    const cv_team *team = fold->team;
    if (team->me >= 2 * fold->pairs)
        return;
    if (fold->me < 0)
        cv_plan_receive(plan, out, count, team->ranks[team->me + 1], 0);
    else
        cv_plan_send(plan, out, count, team->ranks[team->me - 1], 0);
    cv_plan_fence(plan);
}
