/* A broadcast among the hosts' leaders, and then out on each host's feed. */
#include "coll/algorithms.h"
#include "coll/tree.h"

void cv_broadcast_layered(const cv_cut *cut, cv_algorithm_fn *among_leaders)
{
    cv_plan *plan = cut->plan;
    const cv_layout *layout = cut->layout;
    int leader = layout->seat_of[cv_tree_leader(cut, layout->host)];
    if (layout->seat == leader)
        among_leaders(cut);
    if (layout->seats > 1) {
        cv_plan_enter_feed(plan, cut->count);
        if (layout->seat == leader) {
            cv_cut_feed(cut, (cv_portion){CV_RECV, cut->count});
        } else {
            cv_plan_await(plan, CV_CHANNEL_FEED, leader, 1);
            cv_plan_move(plan, CV_STEP_DELIVER, CV_RECV, cv_plan_fed(leader), cut->count);
        }
        cv_plan_board(plan, CV_STEP_LEAVE, CV_CHANNEL_FEED);
    }
    cv_plan_fence(plan);
}
