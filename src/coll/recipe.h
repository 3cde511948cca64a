/*
 * What makes one collective differ from another: how it chooses a strategy, and how it plans a
 * slice. A new collective is a kind in engine/signature.h, a recipe, and a row in select.c.
 */
#ifndef CV_COLL_RECIPE_H
#define CV_COLL_RECIPE_H

#include "coll/call.h"
#include "coll/layout.h"

#define CV_MAX_WINDOW 8

/* Of a strategy that `may_deepen`, on a long link. Both are powers of two. */
#define CV_DEEPEST_WINDOW 128

typedef enum cv_algorithm {
    CV_ALGORITHM_AUTOMATIC,
    CV_ALGORITHM_DIRECT,
    CV_ALGORITHM_SHARDED,
    CV_ALGORITHM_RELAY,
    CV_ALGORITHM_DOUBLING,
    CV_ALGORITHM_HALVING,
    CV_ALGORITHM_RING,
    CV_ALGORITHM_TREE,
    CV_ALGORITHM_CHAIN,
    CV_ALGORITHM_BRUCK,
    CV_ALGORITHM_PAIRWISE,
    CV_ALGORITHM_LINEAR,
    CV_ALGORITHM_FLAT,
    CV_ALGORITHMS
} cv_algorithm;

/* What the `algorithm` setting asks of one collective. */
typedef struct cv_forced {
    cv_algorithm within, across;
    bool flat;
} cv_forced;

/* What a recipe may know of its communicator. */
typedef struct cv_site {
    cv_layout layout;
    cv_layout flat; /* as if each rank had a host to itself */
    cv_forced forced[CV_COLLECTIVE_KINDS];
    bool reproducible;
} cv_site;

/* Between hosts: plans out = the reduction of `in` over a team of two or more. `in` may be `out`.
 */
typedef void cv_across_fn(cv_plan *plan, const cv_team *team, cv_place in, cv_place out,
                          size_t count);

/* Plans a slice of another collective: see cut.h. */
typedef struct cv_cut cv_cut;
typedef void cv_algorithm_fn(const cv_cut *cut);

/* How one call is run. Ranks that meet on a board must have the same number of slices. */
typedef struct cv_strategy {
    const cv_layout *layout; /* one of the site's */
    size_t extent;           /* the elements to cut into slices; 0 makes one empty slice */
    size_t slice;            /* elements; at least 1 */
    unsigned window;         /* slices that run at once */
    bool may_deepen;         /* its slices share nothing, so each rank may run more if it likes */

    /* Each slice is planned anew, and nothing is kept for the next call. Otherwise a plan may
     * depend only on the call's signature and `in_place`, and on the length of its slice. */
    bool irregular;

    /* Optional, in place of `extent` for an irregular call: what its first slice has found the
     * extent to be. Every slice is then planned at its full length. */
    size_t (*learned_extent)(const cv_collective *call);

    /* Optional: a bounded stride of the work that comes before any slice. True after the last. */
    bool (*prepare)(const cv_collective *call);

    /* The recipe's own. */
    cv_algorithm on_host, among_hosts;
    cv_algorithm_fn *algorithm;
    cv_across_fn *across; /* of an allreduce; NULL on one host */
    int owners; /* seats per host that each reduce a shard; 0: every seat reduces it all */
    bool average;
    const struct cv_recipe *inner; /* of a recipe that wraps another */
} cv_strategy;

static inline uint64_t cv_strategy_slices(const cv_strategy *strategy, size_t extent)
{
    return extent > strategy->slice ? (extent - 1) / strategy->slice + 1 : 1;
}

typedef struct cv_recipe {
    cv_strategy (*choose)(const cv_site *site, const cv_collective *call);

    /* Plans the elements `part` of the extent. Places in CV_AREA_SEND and CV_AREA_RECV count from
     * the part's first element. A channel of the board is entered once in every slice, or in none.
     */
    void (*plan)(cv_plan *plan, const cv_strategy *strategy, const cv_collective *call,
                 cv_range part);
} cv_recipe;

#endif
