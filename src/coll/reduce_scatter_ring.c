/* Each share goes round the ring once, and ends at its owner. Only neighbours talk. */
#include "coll/algorithms.h"

void cv_reduce_scatter_ring(const cv_cut *cut, cv_place packed, cv_portion out)
{
    cv_plan *plan = cut->plan;
    const cv_team *team = &cut->layout->peers;
    int n = team->size;
    int next = team->ranks[(team->me + 1) % n], previous = team->ranks[(team->me + n - 1) % n];
    cv_place carried = cv_plan_reserve(plan, (size_t)cut->layout->most_seats * cut->count);

    cv_portion outgoing = cv_reduce_scatter_share(cut, packed, (team->me + n - 1) % n);
    for (int round = 0; round < n - 1; round++) {
        cv_portion own = cv_reduce_scatter_share(cut, packed, (team->me + 2 * n - 2 - round) % n);
        cv_portion incoming = {cv_plan_scratch(plan, own.count), own.count};
        cv_cut_receive(cut, incoming, previous, (uint32_t)round);
        cv_cut_send(cut, outgoing, next, (uint32_t)round);
        cv_plan_fence(plan);
        outgoing = (cv_portion){round == n - 2 ? out.at : carried, own.count};
        cv_plan_reduce(plan, outgoing.at, incoming.at, own.at, own.count);
    }
}
