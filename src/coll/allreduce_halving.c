/*
 * Rabenseifner's algorithm: a reduce-scatter by recursive halving, then an all-gather that retraces
 * it. For a power of two it moves as few bytes as a ring, in 2 log2(n) rounds.
 */
#include "coll/allreduce.h"
#include "coll/fold.h"

typedef struct split {
    int partner;
    cv_range kept, given;
} split;

void cv_allreduce_halving(cv_plan *plan, const cv_team *team, cv_place in, cv_place out,
                          size_t count)
{
    cv_fold fold = cv_fold_in(plan, team, &in, out, count);
    split splits[32];
    int depth = 0;
    uint32_t round = CV_FOLD_ROUNDS;
    cv_range mine = {0, count};

    for (int distance = 1; fold.me >= 0 && distance < fold.size; distance *= 2, round++) {
        cv_range low = {mine.first, mine.count / 2};
        cv_range high = {low.first + low.count, mine.count - low.count};
        bool upper = fold.me & distance;
        split at = {cv_fold_rank(&fold, fold.me ^ distance), upper ? high : low,
                    upper ? low : high};
        splits[depth++] = at;
        mine = at.kept;

        cv_place theirs = cv_plan_scratch(plan, mine.count);
        cv_plan_receive(plan, theirs, mine.count, at.partner, round);
        cv_plan_send(plan, cv_plan_at(plan, in, at.given.first), at.given.count, at.partner, round);
        cv_plan_fence(plan);
        cv_plan_merge(plan, cv_plan_at(plan, out, mine.first), cv_plan_at(plan, in, mine.first),
                      theirs, upper, mine.count);
        in = out;
    }
    for (; depth > 0; round++) {
        split at = splits[--depth];
        cv_plan_receive(plan, cv_plan_at(plan, out, at.given.first), at.given.count, at.partner,
                        round);
        cv_plan_send(plan, cv_plan_at(plan, out, at.kept.first), at.kept.count, at.partner, round);
        cv_plan_fence(plan);
    }
    cv_fold_out(plan, &fold, out, count);
}
