/* The recipes behind covey.h's training calls, and behind the `reproducible` setting. */
#ifndef CV_COLL_TRAINING_H
#define CV_COLL_TRAINING_H

#include "coll/recipe.h"
#include "compress/compress.h"

/* Its call works in place on one buffer, which may be scattered. */
extern const cv_recipe cv_allreduce_many_recipe;

/* Its call works in place on `recv`, and has a cv_compressed as its `data`. */
extern const cv_recipe cv_allreduce_compressed_recipe;

typedef struct cv_compressed {
    /* Set by the caller, who zeroes the other fields. */
    const covey_compressor *compressor;
    const float *send;
    float *residual;

    cv_compression *compression; /* in `memory`, once the call runs */
    size_t rounded;              /* so many elements of `recv` hold what this rank sends */
    max_align_t memory[];        /* cv_compression_bytes() of it */
} cv_compressed;

/* The elements that the slice `part` encodes, which it does before its first wait: the runs that
 * begin in it. On the plain route they may reach past its end, or be none. */
cv_range cv_compressed_runs(const cv_collective *call, cv_range part);

/* With that setting, it takes the place of the recipe of each kind that it covers. */
extern const cv_recipe cv_reproducible_recipe;
bool cv_reproducible_covers(cv_collective_kind kind);

/*
 * Walks the other ranks, so that each may be sent one message and send one:
 *
 *     for (cv_tour tour = cv_tour_of(layout); cv_tour_next(&tour, plan);)
 *         ...receive from tour.from, send to tour.to...
 *
 * All ranks fence at the same points, so each message's two ends are started between the same two.
 */
typedef struct cv_tour {
    int size, me, distance;
    int from, to;
} cv_tour;

static inline cv_tour cv_tour_of(const cv_layout *layout)
{
    return (cv_tour){.size = layout->size, .me = layout->rank};
}

static inline bool cv_tour_next(cv_tour *tour, cv_plan *plan)
{
    bool full = tour->distance % (CV_PLAN_LEGS / 2) == 0;
    bool more = ++tour->distance < tour->size;
    if (full || !more)
        cv_plan_fence(plan);
    tour->from = (tour->me + tour->size - tour->distance) % tour->size;
    tour->to = (tour->me + tour->distance) % tour->size;
    return more;
}

#endif
