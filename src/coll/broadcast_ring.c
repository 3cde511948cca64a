/* Half of the data goes each way round the ring of hosts, so that every cable carries as much. */
#include "coll/algorithms.h"
#include "coll/tree.h"

static int leader_along(const cv_cut *cut, int way, int distance)
{
    int hosts = cut->layout->hosts;
    return cv_tree_leader(cut, (cut->layout->host + hosts + (way ? -distance : distance)) % hosts);
}

static cv_portion half(const cv_cut *cut, int way)
{
    cv_range part = cv_range_part(cut->count, 2, way);
    return (cv_portion){cv_plan_at(cut->plan, CV_RECV, part.first), part.count};
}

static void pass_round(const cv_cut *cut)
{
    int hosts = cut->layout->hosts;
    int ahead = (cut->layout->host + hosts - cut->layout->host_of[cut->root]) % hosts;
    /* The half that has the shorter way to come is passed on while the other is awaited. */
    int sooner = 2 * ahead > hosts;
    for (int turn = 0; turn < 2; turn++) {
        int way = sooner ^ turn, next = leader_along(cut, way, 1);
        if (ahead > 0) {
            cv_cut_receive(cut, half(cut, way), leader_along(cut, way, -1), (uint32_t)way);
            cv_plan_fence(cut->plan);
        }
        if (next != cut->root)
            cv_cut_send(cut, half(cut, way), next, (uint32_t)way);
    }
}

void cv_broadcast_ring(const cv_cut *cut)
{
    cv_broadcast_layered(cut, pass_round);
}
