/*
 * The ranks of each host gather their own blocks, the first seats exchange those of whole hosts,
 * and each feeds its host what it has got. So a block enters a host once.
 */
#include "coll/algorithms.h"

static void gather_on_host(const cv_cut *cut)
{
    cv_plan *plan = cut->plan;
    const cv_layout *layout = cut->layout;
    cv_place slot = cv_plan_slot(plan, CV_CHANNEL_UP, layout->seat, cut->count);
    cv_plan_board(plan, CV_STEP_ENTER, CV_CHANNEL_UP);
    cv_plan_move(plan, CV_STEP_COPY, slot, CV_SEND, cv_cut_count(cut, layout->rank));
    cv_plan_board(plan, CV_STEP_POST, CV_CHANNEL_UP);
    cv_plan_board(plan, CV_STEP_AWAIT, CV_CHANNEL_UP);
    for (slot.seat = 0; slot.seat < layout->seats; slot.seat++) {
        if (slot.seat != layout->seat)
            cv_cut_unpack(cut, slot, layout->host_start[layout->host] + slot.seat, 1);
    }
    cv_plan_board(plan, CV_STEP_LEAVE, CV_CHANNEL_UP);
}

/* In as many rounds as the other hosts' blocks need. */
static void spread_on_host(const cv_cut *cut)
{
    cv_plan *plan = cut->plan;
    const cv_layout *layout = cut->layout;
    size_t fit = layout->segment / cv_max(1, cut->count * plan->element);
    int position = layout->host_start[layout->host + 1];
    for (int left = layout->size - layout->seats; left > 0;) {
        int ranks = (int)cv_min((size_t)left, fit);
        cv_plan_enter_feed(plan, cv_cut_packed_count(cut, position, ranks));
        if (layout->seat == 0) {
            cv_plan_board(plan, CV_STEP_CLAIM, CV_CHANNEL_FEED);
            cv_cut_pack(cut, cv_plan_fed(0), CV_AREA_RECV, position, ranks);
            cv_plan_board(plan, CV_STEP_POST, CV_CHANNEL_FEED);
        } else {
            cv_plan_await(plan, CV_CHANNEL_FEED, 0, 1);
            cv_cut_unpack(cut, cv_plan_fed(0), position, ranks);
        }
        position += ranks;
        left -= ranks;
        cv_plan_board(plan, left > 0 ? CV_STEP_NEXT : CV_STEP_LEAVE, CV_CHANNEL_FEED);
    }
}

void cv_allgather_layered(const cv_cut *cut)
{
    const cv_layout *layout = cut->layout;
    cv_portion own = cv_cut_block(cut, CV_AREA_RECV, layout->rank);
    cv_plan_move(cut->plan, CV_STEP_COPY, own.at, CV_SEND, own.count);
    if (layout->seats > 1)
        gather_on_host(cut);
    if (layout->seat == 0 && cut->strategy->among_hosts == CV_ALGORITHM_BRUCK && layout->hosts > 1)
        cv_allgather_bruck(cut);
    else if (layout->seat == 0 && cut->strategy->among_hosts == CV_ALGORITHM_PAIRWISE)
        cv_allgather_pairwise(cut);
    else if (layout->seat == 0)
        cv_allgather_ring(cut);
    if (layout->seats > 1)
        spread_on_host(cut);
}
