#include "coll/tree.h"

static bool holds(cv_branch branch, int member)
{
    return member >= branch.first && member < branch.first + branch.size;
}

cv_tree cv_tree_halving(int size, int root, int me)
{
    cv_branch range = {root, 0, size};
    cv_tree tree = {.parent = -1, .own = range};
    while (range.size > 1) {
        int middle = range.first + range.size / 2;
        cv_branch low = {range.first, range.first, range.size / 2};
        cv_branch high = {middle, middle, range.size - low.size};
        cv_branch kept = range.head < middle ? low : high, given = range.head < middle ? high : low;
        kept.head = range.head;
        if (me == kept.head)
            tree.children[tree.child_count++] = given;
        if (me == given.head) {
            tree.parent = kept.head;
            tree.own = given;
        }
        range = holds(kept, me) ? kept : given;
    }
    return tree;
}

cv_tree cv_tree_chain(int size, int root, int me)
{
    int next = (me + 1) % size;
    return (cv_tree){.parent = me == root ? -1 : (me + size - 1) % size,
                     .own.head = me,
                     .child_count = next != root,
                     .children[0].head = next};
}

/* Clearing bits before setting any keeps every step within a cube that is not full. */
static int toward_root(int root, int member)
{
    int surplus = member & ~root, lacking = root & ~member;
    int bits = surplus ? surplus : lacking;
    return member ^ (bits & -bits);
}

/* Every edge joins two members whose numbers differ in one bit. */
static cv_tree tree_on_cube(int size, int root, int me)
{
    cv_tree tree = {.parent = me == root ? -1 : toward_root(root, me), .own.head = me};
    for (int bit = 1; bit < size; bit *= 2) {
        int other = me ^ bit;
        if (other < size && other != root && toward_root(root, other) == me)
            tree.children[tree.child_count++].head = other;
    }
    return tree;
}

cv_tree cv_tree_of_hosts(const cv_cut *cut)
{
    const cv_layout *layout = cut->layout;
    int root = layout->host_of[cut->root];
    if (cut->strategy->among_hosts == CV_ALGORITHM_CHAIN)
        return cv_tree_chain(layout->hosts, root, layout->host);
    if (layout->shape == CV_SHAPE_HYPERCUBE && !cv_collective_ordered(cut->call))
        return tree_on_cube(layout->hosts, root, layout->host);
    return cv_tree_halving(layout->hosts, root, layout->host);
}

cv_portion cv_tree_portion(const cv_cut *cut, const cv_tree *tree, cv_branch branch,
                           cv_place packed)
{
    size_t before = cv_cut_packed_count(cut, tree->own.first, branch.first - tree->own.first);
    return (cv_portion){cv_plan_at(cut->plan, packed, before),
                        cv_cut_packed_count(cut, branch.first, branch.size)};
}
