/*
 * One slice of a collective while it is being planned, and the arithmetic of buffers that hold a
 * block for each rank. A slice takes the same part of every block; a block that is shorter than the
 * longest just has less, or nothing, in the later slices. So one algorithm serves equal and
 * variable counts.
 */
#ifndef CV_COLL_CUT_H
#define CV_COLL_CUT_H

#include "coll/recipe.h"

/* The `data` of a call with variable counts. */
typedef struct cv_blocks {
    size_t longest;
    const cv_range *send, *recv; /* by rank, in elements; the same array except in an alltoallv */
    cv_range storage[];
} cv_blocks;

struct cv_cut {
    cv_plan *plan;
    const cv_strategy *strategy;
    const cv_layout *layout;
    const cv_collective *call;
    const cv_blocks *blocks; /* NULL if the counts are equal */
    size_t first, count;     /* the part of each block */
    int root;
};

/* Some elements and where they are. */
typedef struct cv_portion {
    cv_place at;
    size_t count;
} cv_portion;

/* The part of it that goes this way round the ring of hosts. */
static inline cv_portion cv_cut_way(const cv_cut *cut, cv_portion whole, int way)
{
    cv_range part = cv_range_part(whole.count, cut->layout->peers.ways, way);
    return (cv_portion){cv_plan_at(cut->plan, whole.at, part.first), part.count};
}

#define CV_SEND ((cv_place){.area = CV_AREA_SEND})
#define CV_RECV ((cv_place){.area = CV_AREA_RECV})

/* A recipe's `plan` that runs the strategy's `algorithm`. */
void cv_cut_plan(cv_plan *plan, const cv_strategy *strategy, const cv_collective *call,
                 cv_range part);

/* This slice of the block of `rank`, in CV_AREA_SEND or CV_AREA_RECV. */
cv_portion cv_cut_block(const cv_cut *cut, cv_area area, int rank);

static inline size_t cv_cut_count(const cv_cut *cut, int rank)
{
    return cv_cut_block(cut, CV_AREA_RECV, rank).count;
}

/* These three take `ranks` ranks of layout->by_host from `position` on, going round at its end, and
 * lay their blocks end to end. */
size_t cv_cut_packed_count(const cv_cut *cut, int position, int ranks);
void cv_cut_pack(const cv_cut *cut, cv_place packed, cv_area area, int position, int ranks);
void cv_cut_unpack(const cv_cut *cut, cv_place packed, int position, int ranks);

/* Only the first slice sends empty messages. */
void cv_cut_send(const cv_cut *cut, cv_portion from, int rank, uint32_t round);
void cv_cut_receive(const cv_cut *cut, cv_portion to, int rank, uint32_t round);

/* Claims this rank's part of the feed's round, copies `from` there and posts it. */
void cv_cut_feed(const cv_cut *cut, cv_portion from);

/* The same with the blocks of CV_AREA_SEND for the other ranks, in a round that has a whole slice
 * for each. The second function says where the block from one seat to another then is. */
void cv_cut_feed_blocks(const cv_cut *cut);
cv_place cv_cut_fed_block(const cv_cut *cut, int from, int to);

/* Waits for all other seats, and delivers the block of each from `offset` in what it has fed. */
void cv_cut_collect(const cv_cut *cut, size_t offset);

/* out = the reduction over the first `seats` seats, in order. This rank's operand is `own`, which
 * `out` may be if the call is in place; another's is `theirs` in its own seat. */
void cv_cut_reduce_seats(const cv_cut *cut, cv_portion out, cv_place own, cv_place theirs,
                         int seats);

/* If the operation is COVEY_AVG, divides a sum over `ranks` ranks. */
void cv_cut_average(const cv_cut *cut, cv_portion sum, int ranks);

#endif
