/* The data goes down a tree of hosts, so that each gets it once. */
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
    cv_broadcast_layered(cut, pass_down);
}
