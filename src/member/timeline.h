/*
 * The one time line of a job's traces. Rank 0 starts it on its own clock. Each other member finds
 * its offset from one that has it, by the quickest of a few round trips, and repeats that as the
 * clocks drift. Like a survey, this uses only connections that are open already.
 */
#ifndef CV_MEMBER_TIMELINE_H
#define CV_MEMBER_TIMELINE_H

#include "engine/flow.h"

typedef struct cv_job cv_job;

/* It takes no part while it is zeroed. Offsets wrap around. */
typedef struct cv_timeline {
    cv_time (*clock)(void);
    uint64_t offset; /* from that clock to the line; a guess until `found` */
    bool found;
    cv_time asked_at;

    /* Of the present measurement. */
    unsigned trips;
    cv_time quickest;
    uint64_t estimate;
} cv_timeline;

/* For a job that has formed. `found` is announced through the engine's `signals`. */
void cv_timeline_start(cv_job *job, cv_time (*clock)(void));

void cv_timeline_on_ask(cv_job *job, cv_peer *peer, const cv_frame *ask);
void cv_timeline_on_time(cv_job *job, cv_peer *peer, const cv_frame *time);
void cv_timeline_tick(cv_job *job);

#endif
