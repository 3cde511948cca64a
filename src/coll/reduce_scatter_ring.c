/* Each share goes round the ring once, and ends at its owner. Only neighbours talk. */
#include "coll/algorithms.h"

/* What goes this way of this host's contribution to the host that is `behind` it. */
static cv_portion share(const cv_cut *cut, cv_place packed, int way, int behind)
{
    int host = cv_team_along(&cut->layout->peers, way, -behind);
    return cv_cut_way(cut, cv_reduce_scatter_share(cut, packed, host), way);
}

void cv_reduce_scatter_ring(const cv_cut *cut, cv_place packed, cv_portion out)
{
    cv_plan *plan = cut->plan;
    const cv_team *team = &cut->layout->peers;
    size_t ways = (size_t)team->ways;
    size_t longest = ((size_t)cut->layout->most_seats * cut->count + ways - 1) / ways;
    cv_place carried = cv_plan_reserve(plan, ways * longest);
    cv_place landings = cv_plan_scratch(plan, ways * longest);

    for (int round = 0; round < team->size - 1; round++) {
        for (int way = 0; way < team->ways; way++) {
            cv_portion incoming = {cv_plan_at(plan, landings, (size_t)way * longest),
                                   share(cut, packed, way, round + 2).count};
            cv_portion outgoing = share(cut, packed, way, round + 1);
            if (round > 0)
                outgoing.at = cv_plan_at(plan, carried, (size_t)way * longest);
            cv_cut_receive(cut, incoming, team->ranks[cv_team_along(team, way, -1)],
                           (uint32_t)round);
            cv_cut_send(cut, outgoing, team->ranks[cv_team_along(team, way, 1)], (uint32_t)round);
        }
        cv_plan_fence(plan);
        for (int way = 0; way < team->ways; way++) {
            cv_portion own = share(cut, packed, way, round + 2);
            cv_place sum = round == team->size - 2
                               ? cv_cut_way(cut, out, way).at
                               : cv_plan_at(plan, carried, (size_t)way * longest);
            cv_plan_reduce(plan, sum, cv_plan_at(plan, landings, (size_t)way * longest), own.at,
                           own.count);
        }
    }
}
