/* Each share goes straight to its owner, all at once, and is reduced there in the order of hosts.
 */
#include "coll/algorithms.h"

void cv_reduce_scatter_pairwise(const cv_cut *cut, cv_place packed, cv_portion out)
{
    cv_plan *plan = cut->plan;
    const cv_team *team = &cut->layout->peers;
    cv_place shares = cv_plan_reserve(plan, (size_t)team->size * out.count);
    for (int turn = 0; turn < team->size; turn++) {
        int host = cv_pairwise_partner(team->size, team->me, turn);
        cv_portion outgoing = cv_reduce_scatter_share(cut, packed, host);
        cv_portion incoming = {cv_plan_at(plan, shares, (size_t)host * out.count), out.count};
        if (host == team->me) {
            cv_plan_move(plan, CV_STEP_COPY, incoming.at, outgoing.at, out.count);
        } else {
            cv_cut_receive(cut, incoming, team->ranks[host], 0);
            cv_cut_send(cut, outgoing, team->ranks[host], 0);
        }
        if (cv_turn_fills_legs(turn))
            cv_plan_fence(plan);
    }
    cv_plan_fence(plan);

    if (team->size == 1)
        cv_plan_move(plan, CV_STEP_ADOPT, out.at, shares, out.count);
    for (int host = 1; host < team->size; host++)
        cv_plan_reduce(plan, out.at, host == 1 ? shares : out.at,
                       cv_plan_at(plan, shares, (size_t)host * out.count), out.count);
}
