/* Each host's blocks go round the ring, from and into the caller's buffer, with no copy. */
#include "coll/algorithms.h"

static void pass_on(const cv_cut *cut, int way, int round, int seat)
{
    const cv_layout *layout = cut->layout;
    const cv_team *team = &layout->peers;
    int outgoing = cv_team_along(team, way, -round),
        incoming = cv_team_along(team, way, -round - 1);
    if (seat < cv_layout_seats(layout, incoming)) {
        int rank = cv_layout_rank(layout, incoming, seat);
        cv_cut_receive(cut, cv_cut_way(cut, cv_cut_block(cut, CV_AREA_RECV, rank), way),
                       team->ranks[cv_team_along(team, way, -1)], (uint32_t)rank);
    }
    if (seat < cv_layout_seats(layout, outgoing)) {
        int rank = cv_layout_rank(layout, outgoing, seat);
        cv_cut_send(cut, cv_cut_way(cut, cv_cut_block(cut, CV_AREA_RECV, rank), way),
                    team->ranks[cv_team_along(team, way, 1)], (uint32_t)rank);
    }
}

void cv_allgather_ring(const cv_cut *cut)
{
    const cv_team *team = &cut->layout->peers;
    for (int round = 0; round < team->size - 1; round++) {
        for (int turn = 0; turn < cut->layout->most_seats * team->ways; turn++) {
            pass_on(cut, turn % team->ways, round, turn / team->ways);
            if (cv_turn_fills_legs(turn))
                cv_plan_fence(cut->plan);
        }
        cv_plan_fence(cut->plan);
    }
}
