/*
 * The ring: each of n chunks goes round once to be reduced and once more to be shared. It moves the
 * fewest bytes for any n, and only between neighbours, but takes 2 (n - 1) rounds.
 */
#include "coll/allreduce.h"

void cv_allreduce_ring(cv_plan *plan, const cv_team *team, cv_place in, cv_place out, size_t count)
{
    int n = team->size;
    int next = team->ranks[(team->me + 1) % n];
    int previous = team->ranks[(team->me + n - 1) % n];

    /* What a rank receives in one round, it passes on in the next. */
    cv_range outgoing = cv_range_part(count, n, team->me);
    for (int round = 0; round < 2 * (n - 1); round++) {
        bool reducing = round < n - 1;
        cv_range incoming = cv_range_part(count, n, (team->me + 2 * n - 1 - round) % n);
        cv_place result = cv_plan_at(plan, out, incoming.first);
        cv_place landing = reducing ? cv_plan_scratch(plan, incoming.count) : result;

        cv_plan_receive(plan, landing, incoming.count, previous, (uint32_t)round);
        cv_plan_send(plan, cv_plan_at(plan, round == 0 ? in : out, outgoing.first), outgoing.count,
                     next, (uint32_t)round);
        cv_plan_fence(plan);
        if (reducing) {
            cv_plan_reduce(plan, result, cv_plan_at(plan, in, incoming.first), landing,
                           incoming.count);
        }
        outgoing = incoming;
    }
}
