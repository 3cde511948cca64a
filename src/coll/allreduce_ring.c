/*
 * The ring: each of n chunks goes round once to be reduced and once more to be shared. It moves the
 * fewest bytes for any n, and only between neighbours, but takes 2 (n - 1) rounds.
 */
#include "coll/allreduce.h"

/* What goes this way of the chunk that is `behind` this member's. */
static cv_range chunk(const cv_team *team, size_t count, int way, int behind)
{
    cv_range whole = cv_range_part(count, team->size, cv_team_along(team, way, -behind));
    cv_range part = cv_range_part(whole.count, team->ways, way);
    return (cv_range){whole.first + part.first, part.count};
}

void cv_allreduce_ring(cv_plan *plan, const cv_team *team, cv_place in, cv_place out, size_t count)
{
    /* What a rank receives in one round, it passes on in the next. */
    for (int round = 0; round < 2 * (team->size - 1); round++) {
        bool reducing = round < team->size - 1;
        cv_place landings[2];
        size_t used = 0;
        for (int way = 0; way < team->ways; way++) {
            cv_range outgoing = chunk(team, count, way, round);
            cv_range incoming = chunk(team, count, way, round + 1);
            landings[way] =
                reducing ? cv_plan_at(plan, cv_plan_scratch(plan, used + incoming.count), used)
                         : cv_plan_at(plan, out, incoming.first);
            used += incoming.count;
            cv_plan_receive(plan, landings[way], incoming.count,
                            team->ranks[cv_team_along(team, way, -1)], (uint32_t)round);
            cv_plan_send(plan, cv_plan_at(plan, round == 0 ? in : out, outgoing.first),
                         outgoing.count, team->ranks[cv_team_along(team, way, 1)], (uint32_t)round);
        }
        cv_plan_fence(plan);
        for (int way = 0; reducing && way < team->ways; way++) {
            cv_range incoming = chunk(team, count, way, round + 1);
            cv_plan_reduce(plan, cv_plan_at(plan, out, incoming.first),
                           cv_plan_at(plan, in, incoming.first), landings[way], incoming.count);
        }
    }
}
