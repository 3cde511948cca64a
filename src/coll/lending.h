/*
 * Rounds on the board in which ranks may lend their data: see engine/loan.h. A copy to a place that
 * has been lent does nothing, so the rest of a plan is the same either way.
 */
#ifndef CV_COLL_LENDING_H
#define CV_COLL_LENDING_H

#include "coll/pipeline.h"

typedef struct cv_round {
    cv_channel channel;
    bool lends; /* else it is a plain round, with no step added */
} cv_round;

/* One for a slice of `count` elements, which lends if that is long enough to gain by it. */
cv_round cv_round_on(cv_channel channel, const cv_plan *plan, const cv_layout *layout,
                     size_t count);

/* Like cv_plan_slot. */
cv_place cv_plan_offered(const cv_plan *plan, cv_round round, int seat, size_t count);

/* Has a seat's offer lie at `home` unless it is lent. It comes between ENTER and the offer. */
void cv_plan_house(cv_plan *plan, cv_round round, int seat, cv_place home);

/* Comes after ENTER. Data is `fleeting` if, in place, this rank overwrites it while others read. */
void cv_plan_offer(cv_plan *plan, cv_round round, cv_place data, size_t count, bool fleeting);

/* Waits for all seats. Each has offered its part of `count` cut in `parts`, or all if that is 0. */
void cv_plan_borrow(cv_plan *plan, cv_round round, size_t count, int parts);

/* Leaves it. Unless the slice awaits a later round, it is the `last`. */
void cv_plan_return(cv_plan *plan, cv_round round, bool last);

/* These take the steps. Only the last may have to wait, and then returns false. */
void cv_lending_offer(const cv_pipeline *pipeline, const cv_step *step, const void *data);
void cv_lending_borrow(cv_pipeline *pipeline, const cv_step *step);
bool cv_lending_return(const cv_pipeline *pipeline, cv_slice *slice, const cv_step *step);

#endif
