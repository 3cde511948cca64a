/*
 * Each member reduces one chunk, which all others send it, and then sends all of them the result.
 * It moves as few bytes as the ring, in two rounds and to every member at once: the choice where
 * each pair has cables of its own.
 */
#include "coll/algorithms.h"
#include "coll/allreduce.h"

#define TURNS_PER_FENCE (CV_PLAN_LEGS / 2)

void cv_allreduce_pairwise(cv_plan *plan, const cv_team *team, cv_place in, cv_place out,
                           size_t count)
{
    int n = team->size;
    cv_range own = cv_range_part(count, n, team->me);
    cv_place result = cv_plan_at(plan, out, own.first), so_far = cv_plan_at(plan, in, own.first);
    cv_place landings = cv_plan_scratch(plan, cv_min((size_t)n - 1, TURNS_PER_FENCE) * own.count);
    for (int turn = 0; turn < n - 1; turn++) {
        int to = cv_team_along(team, 0, turn + 1), from = cv_team_along(team, 1, turn + 1);
        size_t place = (size_t)turn % TURNS_PER_FENCE;
        cv_range theirs = cv_range_part(count, n, to);
        cv_plan_receive(plan, cv_plan_at(plan, landings, place * own.count), own.count,
                        team->ranks[from], 0);
        cv_plan_send(plan, cv_plan_at(plan, in, theirs.first), theirs.count, team->ranks[to], 0);
        if (turn < n - 2 && !cv_turn_fills_legs(turn))
            continue;
        cv_plan_fence(plan);
        for (size_t i = 0; i <= place; i++, so_far = result)
            cv_plan_reduce(plan, result, so_far, cv_plan_at(plan, landings, i * own.count),
                           own.count);
    }
    for (int turn = 0; turn < n - 1; turn++) {
        int to = cv_team_along(team, 0, turn + 1), from = cv_team_along(team, 1, turn + 1);
        cv_range theirs = cv_range_part(count, n, from);
        cv_plan_receive(plan, cv_plan_at(plan, out, theirs.first), theirs.count, team->ranks[from],
                        1);
        cv_plan_send(plan, result, own.count, team->ranks[to], 1);
        if (turn == n - 2 || cv_turn_fills_legs(turn))
            cv_plan_fence(plan);
    }
}
