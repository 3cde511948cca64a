/*
 * Fits any team to an algorithm that needs a power of two. The first ranks pair up; the even one of
 * each pair hands its data to the odd one, sits the algorithm out, and gets the result at the end.
 * On a hypercube, each rank beyond the power of two pairs with its neighbour below that instead.
 */
#ifndef CV_COLL_FOLD_H
#define CV_COLL_FOLD_H

#include "coll/plan.h"

/* The algorithm in between numbers its rounds from here. */
#define CV_FOLD_ROUNDS 1

typedef struct cv_fold {
    const cv_team *team;
    int size; /* a power of two */
    int me;   /* negative if this rank sits out */
    int pairs;
} cv_fold;

/* Plans the hand-over. Updates `in` to where this rank's data then is. */
cv_fold cv_fold_in(cv_plan *plan, const cv_team *team, cv_place *in, cv_place out, size_t count);

void cv_fold_out(cv_plan *plan, const cv_fold *fold, cv_place out, size_t count);

static inline int cv_fold_rank(const cv_fold *fold, int index)
{
    if (fold->team->on_cube)
        return fold->team->ranks[index];
    return fold->team->ranks[index < fold->pairs ? 2 * index + 1 : index + fold->pairs];
}

#endif
