/*
 * The root deals a part to each other host, which passes it to the rest. Where every pair has its
 * own cable, each cable then carries one part in each direction that does not lead to the root.
 */
#include "coll/algorithms.h"
#include "coll/tree.h"

/* The other hosts are numbered from the one after the root's. */
static int leader_of(const cv_cut *cut, int other)
{
    return cv_tree_leader(cut, (cut->layout->host_of[cut->root] + 1 + other) % cut->layout->hosts);
}

static cv_portion part_of(const cv_cut *cut, int other)
{
    cv_range part = cv_range_part(cut->count, cut->layout->hosts - 1, other);
    return (cv_portion){cv_plan_at(cut->plan, CV_RECV, part.first), part.count};
}

static void deal(const cv_cut *cut)
{
    for (int other = 0; other < cut->layout->hosts - 1; other++) {
        cv_cut_send(cut, part_of(cut, other), leader_of(cut, other), 0);
        if ((other + 1) % CV_PLAN_LEGS == 0)
            cv_plan_fence(cut->plan);
    }
}

static void trade(const cv_cut *cut, int me)
{
    int others = cut->layout->hosts - 1;
    cv_cut_receive(cut, part_of(cut, me), cut->root, 0);
    cv_plan_fence(cut->plan);
    for (int turn = 0; turn < others; turn++) {
        int partner = cv_pairwise_partner(others, me, turn);
        if (partner != me) {
            cv_cut_receive(cut, part_of(cut, partner), leader_of(cut, partner), 0);
            cv_cut_send(cut, part_of(cut, me), leader_of(cut, partner), 0);
        }
        if (cv_turn_fills_legs(turn))
            cv_plan_fence(cut->plan);
    }
    cv_plan_fence(cut->plan);
}

static void deal_and_trade(const cv_cut *cut)
{
    const cv_layout *layout = cut->layout;
    int ahead = (layout->host + layout->hosts - layout->host_of[cut->root]) % layout->hosts;
    if (ahead == 0)
        deal(cut);
    else
        trade(cut, ahead - 1);
}

void cv_broadcast_pairwise(const cv_cut *cut)
{
    cv_broadcast_layered(cut, deal_and_trade);
}
