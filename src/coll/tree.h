/* Who is whose parent when data spreads from one of `size` members, or comes together in it. */
#ifndef CV_COLL_TREE_H
#define CV_COLL_TREE_H

#include "coll/cut.h"

/* A member, and the `size` consecutive members from `first` on that hang from it, itself too. */
typedef struct cv_branch {
    int head;
    int first, size;
} cv_branch;

/* As one member sees it. */
typedef struct cv_tree {
    int parent; /* negative for the root */
    cv_branch own;
    int child_count;
    cv_branch children[CV_PLAN_LEGS]; /* the largest first */
} cv_tree;

/* Halves the range of members again and again, which takes as few rounds as a binomial tree. Taken
 * from the smallest up, each child adjoins what came before, so any root can keep rank order. */
cv_tree cv_tree_halving(int size, int root, int me);

/* A line from the root, in which nobody sends more than once. Only heads are filled in. */
cv_tree cv_tree_chain(int size, int root, int me);

/* The one of these that the strategy asks for, over hosts. */
cv_tree cv_tree_of_hosts(const cv_cut *cut);

/* The rank that stands for `host` in that: the root on its own host, elsewhere the first. */
static inline int cv_tree_leader(const cv_cut *cut, int host)
{
    const cv_layout *layout = cut->layout;
    return host == layout->host_of[cut->root] ? cut->root : cv_layout_rank(layout, host, 0);
}

/* In a flat layout: the blocks of `branch`, among those of the tree's own that lie at `packed`. */
cv_portion cv_tree_portion(const cv_cut *cut, const cv_tree *tree, cv_branch branch,
                           cv_place packed);

#endif
