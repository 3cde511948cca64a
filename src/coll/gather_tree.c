/* Each rank sends up the blocks of its whole branch, so the root takes log2(n) messages. */
#include "coll/algorithms.h"
#include "coll/tree.h"

void cv_gather_tree(const cv_cut *cut)
{
    cv_plan *plan = cut->plan;
    int me = cut->layout->rank;
    cv_tree tree = cv_tree_halving(cut->layout->size, cut->root, me);
    size_t count = cv_cut_packed_count(cut, tree.own.first, tree.own.size);
    cv_place packed = cv_plan_reserve(plan, count);

    cv_portion own = cv_tree_portion(cut, &tree, (cv_branch){me, me, 1}, packed);
    cv_plan_move(plan, CV_STEP_COPY, own.at, CV_SEND, own.count);
    for (int i = 0; i < tree.child_count; i++) {
        cv_branch child = tree.children[i];
        cv_cut_receive(cut, cv_tree_portion(cut, &tree, child, packed), child.head, 0);
    }
    cv_plan_fence(plan);
    if (tree.parent < 0)
        cv_cut_unpack(cut, packed, 0, tree.own.size);
    else
        cv_cut_send(cut, (cv_portion){packed, count}, tree.parent, 0);
    cv_plan_fence(plan);
}
