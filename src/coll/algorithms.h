/* The algorithms of every collective but allreduce, one to a file. Each plans one slice. */
#ifndef CV_COLL_ALGORITHMS_H
#define CV_COLL_ALGORITHMS_H

#include "coll/cut.h"

/* For any layout. */
cv_algorithm_fn cv_broadcast_tree, cv_reduce_tree;

/* For three or more hosts. */
cv_algorithm_fn cv_broadcast_ring, cv_broadcast_pairwise;

/* After `among_leaders`, a leader's CV_AREA_RECV is whole, though sends may be under way. */
void cv_broadcast_layered(const cv_cut *cut, cv_algorithm_fn *among_leaders);

/* For two or more ranks on one host. */
cv_algorithm_fn cv_reduce_sharded, cv_scan_direct, cv_scan_relay, cv_reduce_scatter_direct,
    cv_allgather_direct, cv_alltoall_direct, cv_alltoallv_direct, cv_gather_direct,
    cv_scatter_direct;

/* For a flat layout. */
cv_algorithm_fn cv_scan_doubling, cv_scan_chain, cv_alltoall_pairwise, cv_alltoall_bruck,
    cv_gather_linear, cv_gather_tree, cv_scatter_linear, cv_scatter_tree;

/* Plans one stage on each host, and in between one of those below among the hosts' first seats. */
cv_algorithm_fn cv_allgather_layered, cv_reduce_scatter_layered;

/* CV_AREA_RECV holds the blocks of this host before, and all blocks after. */
cv_algorithm_fn cv_allgather_ring, cv_allgather_bruck, cv_allgather_pairwise;

/* What this host contributes to the blocks of `host`. They lie at `packed` in the order of
 * layout->by_host, unless every host has one rank. */
cv_portion cv_reduce_scatter_share(const cv_cut *cut, cv_place packed, int host);

/* out = the reduction of every host's share for this one, which may itself be at `out`. */
void cv_reduce_scatter_ring(const cv_cut *cut, cv_place packed, cv_portion out);
void cv_reduce_scatter_pairwise(const cv_cut *cut, cv_place packed, cv_portion out);

/* The most bytes of a block that cv_alltoallv_direct takes in a slice. */
size_t cv_alltoallv_direct_slice(const cv_layout *layout);

/* In `size` turns each member meets every member once, and that one meets it in the same turn. */
static inline int cv_pairwise_partner(int size, int me, int turn)
{
    return (turn + size - me) % size;
}

/* Whether a fence must follow `turn`, if each has a send and a receive. It is the same on all
 * ranks, so that nobody waits at a fence for a message that lies beyond its partner's. */
static inline bool cv_turn_fills_legs(int turn)
{
    return (turn + 1) % (CV_PLAN_LEGS / 2) == 0;
}

static inline bool cv_scan_is_inclusive(const cv_cut *cut)
{
    return cut->call->signature.kind == CV_SCAN;
}

#endif
