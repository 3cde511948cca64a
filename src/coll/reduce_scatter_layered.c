/*
 * The first seat of each host reduces the host's data, the first seats reduce and scatter the sums
 * among themselves, and each hands out its host's blocks. A host sends as much as one rank would.
 */
#include "coll/algorithms.h"

cv_portion cv_reduce_scatter_share(const cv_cut *cut, cv_place packed, int host)
{
    const cv_layout *layout = cut->layout;
    if (layout->most_seats == 1)
        return cv_cut_block(cut, CV_AREA_SEND, host);
    int position = layout->host_start[host];
    return (cv_portion){cv_plan_at(cut->plan, packed, cv_cut_packed_count(cut, 0, position)),
                        cv_cut_packed_count(cut, position, cv_layout_seats(layout, host))};
}

static void reduce_on_host(const cv_cut *cut, cv_portion packed)
{
    cv_plan *plan = cut->plan;
    const cv_layout *layout = cut->layout;
    cv_place slot = cv_plan_slot(plan, CV_CHANNEL_UP, layout->seat, packed.count);
    cv_plan_board(plan, CV_STEP_ENTER, CV_CHANNEL_UP);
    cv_cut_pack(cut, layout->seat == 0 ? packed.at : slot, CV_AREA_SEND, 0, layout->size);
    cv_plan_board(plan, CV_STEP_POST, CV_CHANNEL_UP);
    cv_plan_board(plan, CV_STEP_AWAIT, CV_CHANNEL_UP);
    if (layout->seat == 0)
        cv_cut_reduce_seats(cut, packed, packed.at, slot, layout->seats);
    cv_plan_board(plan, CV_STEP_LEAVE, CV_CHANNEL_UP);
}

static void reduce_among_hosts(const cv_cut *cut, cv_place packed, cv_portion out)
{
    if (cut->strategy->among_hosts == CV_ALGORITHM_RING && cut->layout->hosts > 1)
        cv_reduce_scatter_ring(cut, packed, out);
    else
        cv_reduce_scatter_pairwise(cut, packed, out);
    cv_cut_average(cut, out, cut->layout->size);
}

static void hand_out(const cv_cut *cut, cv_portion sums)
{
    cv_plan *plan = cut->plan;
    const cv_layout *layout = cut->layout;
    cv_place slot = cv_plan_slot(plan, CV_CHANNEL_DOWN, 0, sums.count);
    size_t before = cv_cut_packed_count(cut, layout->host_start[layout->host], layout->seat);
    cv_plan_board(plan, CV_STEP_ENTER, CV_CHANNEL_DOWN);
    if (layout->seat == 0)
        cv_plan_move(plan, CV_STEP_COPY, slot, sums.at, sums.count);
    cv_plan_board(plan, CV_STEP_POST, CV_CHANNEL_DOWN);
    cv_plan_board(plan, CV_STEP_AWAIT, CV_CHANNEL_DOWN);
    cv_plan_move(plan, CV_STEP_DELIVER, CV_RECV, cv_plan_at(plan, slot, before),
                 cv_cut_count(cut, layout->rank));
    cv_plan_board(plan, CV_STEP_LEAVE, CV_CHANNEL_DOWN);
}

void cv_reduce_scatter_layered(const cv_cut *cut)
{
    const cv_layout *layout = cut->layout;
    if (layout->most_seats == 1) {
        reduce_among_hosts(cut, CV_SEND, (cv_portion){CV_RECV, cv_cut_count(cut, layout->rank)});
        return;
    }
    size_t total = cv_cut_packed_count(cut, 0, layout->size);
    cv_portion packed = {cv_plan_reserve(cut->plan, layout->seat == 0 ? total : 0), total};
    cv_portion sums = cv_reduce_scatter_share(cut, packed.at, layout->host);
    if (layout->seats == 1) {
        cv_cut_pack(cut, packed.at, CV_AREA_SEND, 0, layout->size);
        reduce_among_hosts(cut, packed.at, (cv_portion){CV_RECV, sums.count});
        return;
    }
    reduce_on_host(cut, packed);
    if (layout->seat == 0)
        reduce_among_hosts(cut, packed.at, sums);
    hand_out(cut, sums);
}
