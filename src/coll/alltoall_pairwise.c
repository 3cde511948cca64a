/* Every block goes straight to its rank, and so crosses the network once. */
#include "coll/algorithms.h"

/* A block of variable length always ends with a message that is shorter than a slice, if need be an
 * empty one. So two ranks that disagree on it disagree on the length of some message. */
static bool has_message(const cv_cut *cut, cv_area area, int rank)
{
    if (!cut->blocks)
        return true;
    size_t count = (area == CV_AREA_SEND ? cut->blocks->send : cut->blocks->recv)[rank].count;
    return count >= cut->first;
}

static void swap(const cv_cut *cut, int partner, int turn)
{
    cv_plan *plan = cut->plan;
    cv_portion outgoing = cv_cut_block(cut, CV_AREA_SEND, partner);
    cv_portion incoming = cv_cut_block(cut, CV_AREA_RECV, partner);
    bool sends = has_message(cut, CV_AREA_SEND, partner);
    if (sends && cut->call->in_place) {
        size_t before = (size_t)(turn % (CV_PLAN_LEGS / 2)) * cut->count;
        cv_place saved = cv_plan_at(plan, cv_plan_scratch(plan, before + cut->count), before);
        cv_plan_move(plan, CV_STEP_COPY, saved, outgoing.at, outgoing.count);
        outgoing.at = saved;
    }
    if (has_message(cut, CV_AREA_RECV, partner))
        cv_plan_receive(plan, incoming.at, incoming.count, partner, 0);
    if (sends)
        cv_plan_send(plan, outgoing.at, outgoing.count, partner, 0);
}

/* The rank that is as far either way round a ring, if its block is large; or else -1. */
static int find_opposite(const cv_cut *cut)
{
    const cv_layout *layout = cut->layout;
    bool large = !cut->blocks && cut->strategy->extent * cut->plan->element > layout->segment;
    bool has_one = layout->on_ring && layout->size % 2 == 0;
    return large && has_one ? cv_team_along(&layout->peers, 0, layout->size / 2) : -1;
}

/* A relay would take one way for the whole block, and load the cables unequally. So each neighbour
 * gets half, and has only one shortest way for it. */
static void swap_both_ways(const cv_cut *cut, int opposite)
{
    const cv_team *ring = &cut->layout->peers;
    cv_portion passing = {cv_plan_scratch(cut->plan, cut->count), cut->count};
    cv_plan_fence(cut->plan);
    for (int way = 0; way < 2; way++) {
        cv_cut_receive(cut, cv_cut_way(cut, passing, way), cv_team_along(ring, way, -1), 1);
        cv_cut_send(cut, cv_cut_way(cut, cv_cut_block(cut, CV_AREA_SEND, opposite), way),
                    cv_team_along(ring, way, 1), 1);
    }
    cv_plan_fence(cut->plan);
    for (int way = 0, rest = ring->size / 2 - 1; way < 2; way++) {
        cv_cut_receive(cut, cv_cut_way(cut, cv_cut_block(cut, CV_AREA_RECV, opposite), way),
                       cv_team_along(ring, way, -rest), 2);
        cv_cut_send(cut, cv_cut_way(cut, passing, way), cv_team_along(ring, way, rest), 2);
    }
}

void cv_alltoall_pairwise(const cv_cut *cut)
{
    int me = cut->layout->rank, size = cut->layout->size, opposite = find_opposite(cut);
    for (int turn = 0; turn < size; turn++) {
        int partner = cv_pairwise_partner(size, me, turn);
        if (partner != me && partner != opposite)
            swap(cut, partner, turn);
        if (cv_turn_fills_legs(turn))
            cv_plan_fence(cut->plan);
    }
    if (opposite >= 0)
        swap_both_ways(cut, opposite);
    cv_portion own = cv_cut_block(cut, CV_AREA_SEND, me);
    cv_plan_move(cut->plan, CV_STEP_DELIVER, cv_cut_block(cut, CV_AREA_RECV, me).at, own.at,
                 own.count);
    cv_plan_fence(cut->plan);
}
