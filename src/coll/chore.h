/* The steps of a plan that concern a device. Each queues its work and goes on; only some wait. */
#ifndef CV_COLL_CHORE_H
#define CV_COLL_CHORE_H

#include "coll/device_call.h"

/* A slice's two exchanges: toward the ranks that carry its shards, and back from them. */
typedef enum cv_way {
    CV_INWARD,
    CV_OUTWARD
} cv_way;

/* The slices that a fabric runs at once. */
#define CV_FABRIC_WINDOW (CV_FABRIC_ORDERS / 2)

void cv_plan_device_copy(cv_plan *plan, covey_queue queue, void *to, const void *from,
                         size_t bytes);
void cv_plan_device_reduce(cv_plan *plan, void *total, const void *operand, size_t count);
void cv_plan_device_divide(cv_plan *plan, void *data, size_t count);

/* Waits for what has been queued. Adds nothing if the last step queued nothing. */
void cv_plan_settle(cv_plan *plan);

/* Waits until every earlier slice has passed this step, which each must have once. */
void cv_plan_line_up(cv_plan *plan);

/* Takes the slice's room now, or fails the plan. The second is the step that gives it back. */
uint8_t *cv_plan_take_room(cv_plan *plan, cv_device_call *call, cv_range part, size_t bytes);
void cv_plan_vacate(cv_plan *plan);

/* These wait until the fabric has done it. Of several slices, each has both exchanges, even if
 * empty. */
void cv_plan_prepare_fabric(cv_plan *plan);
void cv_plan_open_fabric(cv_plan *plan);
void cv_plan_exchange(cv_plan *plan, cv_way way, cv_order *order);

/* Takes a CV_STEP_CHORE. Returns false if it has to wait. */
bool cv_chore_take(cv_pipeline *pipeline, const cv_slice *slice, const cv_step *step);

#endif
