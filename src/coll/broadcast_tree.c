/* The data goes down a tree of hosts, so that each gets it once, and then out on each one's feed.
 */
#include "coll/algorithms.h"
#include "coll/tree.h"

static void pass_down(const cv_cut *cut)
{
    cv_tree tree = cv_tree_of_hosts(cut);
    if (tree.parent >= 0)
        cv_plan_receive(cut->plan, CV_RECV, cut->count, cv_tree_leader(cut, tree.parent), 0);
    cv_plan_fence(cut->plan);
    for (int i = 0; i < tree.child_count; i++)
        cv_plan_send(cut->plan, CV_RECV, cut->count, cv_tree_leader(cut, tree.children[i].head), 0);
}

void cv_broadcast_tree(const cv_cut *cut)
{
    cv_plan *plan = cut->plan;
    const cv_layout *layout = cut->layout;
    int leader = layout->seat_of[cv_tree_leader(cut, layout->host)];
    if (layout->seat == leader)
        pass_down(cut);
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
