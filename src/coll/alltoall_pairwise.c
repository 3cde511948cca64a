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

void cv_alltoall_pairwise(const cv_cut *cut)
{
    int me = cut->layout->rank, size = cut->layout->size;
    for (int turn = 0; turn < size; turn++) {
        int partner = cv_pairwise_partner(size, me, turn);
        if (partner != me)
            swap(cut, partner, turn);
        if (cv_turn_fills_legs(turn))
            cv_plan_fence(cut->plan);
    }
    cv_portion own = cv_cut_block(cut, CV_AREA_SEND, me);
    cv_plan_move(cut->plan, CV_STEP_DELIVER, cv_cut_block(cut, CV_AREA_RECV, me).at, own.at,
                 own.count);
    cv_plan_fence(cut->plan);
}
