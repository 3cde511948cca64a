/* Each host's blocks go round the ring, from and into the caller's buffer, with no copy. */
#include "coll/algorithms.h"

void cv_allgather_ring(const cv_cut *cut)
{
    const cv_layout *layout = cut->layout;
    const cv_team *team = &layout->peers;
    int n = team->size;
    int next = team->ranks[(team->me + 1) % n], previous = team->ranks[(team->me + n - 1) % n];
    for (int round = 0; round < n - 1; round++) {
        int outgoing = (team->me + n - round) % n, incoming = (outgoing + n - 1) % n;
        for (int seat = 0; seat < layout->most_seats; seat++) {
            if (seat < cv_layout_seats(layout, incoming)) {
                int rank = cv_layout_rank(layout, incoming, seat);
                cv_cut_receive(cut, cv_cut_block(cut, CV_AREA_RECV, rank), previous,
                               (uint32_t)rank);
            }
            if (seat < cv_layout_seats(layout, outgoing)) {
                int rank = cv_layout_rank(layout, outgoing, seat);
                cv_cut_send(cut, cv_cut_block(cut, CV_AREA_RECV, rank), next, (uint32_t)rank);
            }
            if (cv_turn_fills_legs(seat))
                cv_plan_fence(cut->plan);
        }
        cv_plan_fence(cut->plan);
    }
}
