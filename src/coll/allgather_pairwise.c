/* Each host's blocks go straight to every other host, from and into the caller's buffer. */
#include "coll/algorithms.h"

static void swap(const cv_cut *cut, int partner, int seat)
{
    const cv_layout *layout = cut->layout;
    const cv_team *team = &layout->peers;
    if (seat < cv_layout_seats(layout, partner)) {
        int rank = cv_layout_rank(layout, partner, seat);
        cv_cut_receive(cut, cv_cut_block(cut, CV_AREA_RECV, rank), team->ranks[partner],
                       (uint32_t)rank);
    }
    if (seat < layout->seats) {
        int rank = cv_layout_rank(layout, team->me, seat);
        cv_cut_send(cut, cv_cut_block(cut, CV_AREA_RECV, rank), team->ranks[partner],
                    (uint32_t)rank);
    }
}

void cv_allgather_pairwise(const cv_cut *cut)
{
    const cv_team *team = &cut->layout->peers;
    int seats = cut->layout->most_seats;
    for (int turn = 0; turn < team->size * seats; turn++) {
        int partner = cv_pairwise_partner(team->size, team->me, turn / seats);
        if (partner != team->me)
            swap(cut, partner, turn % seats);
        if (cv_turn_fills_legs(turn))
            cv_plan_fence(cut->plan);
    }
    cv_plan_fence(cut->plan);
}
