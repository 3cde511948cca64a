/*
 * Bruck's all-gather: a host holds the blocks of those that follow it, and in each round gets as
 * many again from the first that it lacks. That is log2(n) rounds, rounded up, for any n.
 */
#include "coll/algorithms.h"

/* The ranks of `hosts` hosts from this one on, going round. */
static int ranks_of(const cv_layout *layout, int hosts)
{
    int end = layout->host + hosts;
    int position = end <= layout->hosts ? layout->host_start[end]
                                        : layout->size + layout->host_start[end - layout->hosts];
    return position - layout->host_start[layout->host];
}

void cv_allgather_bruck(const cv_cut *cut)
{
    cv_plan *plan = cut->plan;
    const cv_layout *layout = cut->layout;
    const cv_team *team = &layout->peers;
    int n = team->size, start = layout->host_start[layout->host];
    cv_place packed = cv_plan_reserve(plan, cv_cut_packed_count(cut, 0, layout->size));
    size_t own = cv_cut_packed_count(cut, start, layout->seats), held = own;

    cv_cut_pack(cut, packed, CV_AREA_RECV, start, layout->seats);
    uint32_t round = 0;
    for (int distance = 1; distance < n; distance *= 2, round++) {
        int hosts = distance < n - distance ? distance : n - distance;
        size_t given = cv_cut_packed_count(cut, start, ranks_of(layout, hosts));
        size_t then_held = cv_cut_packed_count(cut, start, ranks_of(layout, distance + hosts));
        cv_cut_receive(cut, (cv_portion){cv_plan_at(plan, packed, held), then_held - held},
                       team->ranks[(team->me + distance) % n], round);
        cv_cut_send(cut, (cv_portion){packed, given}, team->ranks[(team->me + n - distance) % n],
                    round);
        cv_plan_fence(plan);
        held = then_held;
    }
    cv_cut_unpack(cut, cv_plan_at(plan, packed, own), start + layout->seats,
                  layout->size - layout->seats);
}
