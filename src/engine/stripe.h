/*
 * Spreads DATA over every network between two ranks. The bulk flow and its stripes are flows like
 * any other, each on one of the peer's addresses, and DATA says where it belongs; so frames may
 * arrive in any order, and each path fails over by itself. A frame takes the flow on which, by the
 * measured speeds, it would arrive first.
 */
#ifndef CV_ENGINE_STRIPE_H
#define CV_ENGINE_STRIPE_H

#include "engine/failover.h"

typedef struct cv_meter {
    size_t backlog; /* bytes of DATA that are not acknowledged */
    cv_time since;  /* the last acknowledgement, or the frame that ended a rest */
    bool rested;    /* the next acknowledgement includes a round trip */

    /* Recent bytes, and the time that they took. */
    uint64_t bytes;
    cv_time time;

    /* Of the bulk flow: for the search for further paths. */
    uint64_t unsurveyed;
    cv_time survey_at;
    unsigned surveys;
} cv_meter;

/* The flow has a new connection. */
void cv_meter_reset(cv_flow *flow);

void cv_meter_sent(cv_flow *flow, size_t bytes);
void cv_meter_acknowledged(cv_flow *flow, size_t bytes);

/* The most that it takes to keep the paths to any one peer busy: the bandwidth-delay product of a
 * long link, and a queue for each of several paths. 0 if every peer has one short path. */
uint64_t cv_bytes_under_way(const cv_engine *engine);

/* Returns the flow that the next frame should take, or wait for, and lowers `most` to suit it. */
cv_flow *cv_stripes_choose(cv_flow *bulk, size_t *most);

/* Opens stripes while much is being sent, and closes those that add no path. */
void cv_stripes_tick(cv_flow *bulk);

#endif
