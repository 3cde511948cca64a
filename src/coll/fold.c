#include "coll/fold.h"

/* The other member of this one's pair, or -1. */
static int partner_of(const cv_fold *fold)
{
    int me = fold->team->me;
    if (fold->team->on_cube)
        return me >= fold->size || me < fold->pairs ? me ^ fold->size : -1;
    return me < 2 * fold->pairs ? me ^ 1 : -1;
}

static int index_of(const cv_fold *fold)
{
    int me = fold->team->me;
    if (fold->team->on_cube)
        return me < fold->size ? me : -1;
    if (me >= 2 * fold->pairs)
        return me - fold->pairs;
    return me % 2 == 0 ? -1 : me / 2;
}

cv_fold cv_fold_in(cv_plan *plan, const cv_team *team, cv_place *in, cv_place out, size_t count)
{
    cv_fold fold = {.team = team, .size = 1};
    while (fold.size * 2 <= team->size)
        fold.size *= 2;
    fold.pairs = team->size - fold.size;
    fold.me = index_of(&fold);

    int partner = partner_of(&fold);
    if (fold.me < 0) {
        cv_plan_send(plan, *in, count, team->ranks[partner], 0);
        cv_plan_fence(plan);
    } else if (partner >= 0) {
        cv_place theirs = cv_plan_scratch(plan, count);
        cv_plan_receive(plan, theirs, count, team->ranks[partner], 0);
        cv_plan_fence(plan);
        cv_plan_reduce(plan, out, theirs, *in, count);
        *in = out;
    }
    return fold;
}

void cv_fold_out(cv_plan *plan, const cv_fold *fold, cv_place out, size_t count)
{
    int partner = partner_of(fold);
    if (partner < 0)
        return;
    if (fold->me < 0)
        cv_plan_receive(plan, out, count, fold->team->ranks[partner], 0);
    else
        cv_plan_send(plan, out, count, fold->team->ranks[partner], 0);
    cv_plan_fence(plan);
}
