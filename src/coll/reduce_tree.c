/* One rank of each host reduces what the others feed it, and the sums go up a tree of hosts. */
#include "coll/algorithms.h"
#include "coll/tree.h"

static void lead(const cv_cut *cut)
{
    cv_plan *plan = cut->plan;
    const cv_layout *layout = cut->layout;
    cv_tree tree = cv_tree_of_hosts(cut);
    cv_portion sum = {tree.parent < 0 ? CV_RECV : cv_plan_reserve(plan, cut->count), cut->count};
    cv_place so_far = CV_SEND;
    if (layout->seats > 1) {
        cv_plan_enter_feed(plan, cut->count);
        cv_plan_board(plan, CV_STEP_AWAIT, CV_CHANNEL_FEED);
        cv_cut_reduce_seats(cut, sum, CV_SEND, cv_plan_fed(0), layout->seats);
        cv_plan_board(plan, CV_STEP_LEAVE, CV_CHANNEL_FEED);
        so_far = sum.at;
    }
    for (int i = tree.child_count - 1; i >= 0; i--) {
        int child = tree.children[i].head;
        cv_place theirs = cv_plan_scratch(plan, cut->count);
        cv_plan_receive(plan, theirs, cut->count, cv_tree_leader(cut, child), 0);
        cv_plan_fence(plan);
        cv_plan_merge(plan, sum.at, so_far, theirs, child < layout->host, cut->count);
        so_far = sum.at;
    }

    if (tree.parent >= 0) {
        cv_plan_send(plan, so_far, cut->count, cv_tree_leader(cut, tree.parent), 0);
        cv_plan_fence(plan);
    } else if (layout->size == 1) {
        cv_plan_move(plan, CV_STEP_ADOPT, sum.at, so_far, cut->count);
    } else {
        cv_cut_average(cut, sum, layout->size);
    }
}

void cv_reduce_tree(const cv_cut *cut)
{
    if (cut->layout->rank == cv_tree_leader(cut, cut->layout->host)) {
        lead(cut);
        return;
    }
    cv_plan_enter_feed(cut->plan, cut->count);
    cv_cut_feed(cut, (cv_portion){CV_SEND, cut->count});
    cv_plan_board(cut->plan, CV_STEP_LEAVE, CV_CHANNEL_FEED);
}
