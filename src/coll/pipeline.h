/* Executes one collective: a window of slices, each stepping through the plan without blocking. */
#ifndef CV_COLL_PIPELINE_H
#define CV_COLL_PIPELINE_H

#include "coll/runner.h"
#include "coll/schedule.h"
#include "engine/transfer.h"
#include "reduce/reduce.h"

typedef struct cv_pipeline cv_pipeline;

typedef struct cv_leg {
    cv_transfer transfer;
    cv_pipeline *pipeline;
    bool sending;
    int rank;
    cv_parcel *parcel; /* that it is receiving, or NULL */
} cv_leg;

typedef struct cv_slice {
    uint64_t index;
    size_t offset; /* in the caller's buffers */
    const cv_step *step;
    size_t steps_left;
    uint8_t *scratch;
    int seats_seen; /* of those that the step waits for */
    int leg_count;  /* started since the last fence */
    cv_leg legs[CV_PLAN_LEGS];
} cv_slice;

/* The memory of one place in the window, which is kept from call to call. */
typedef struct cv_workspace {
    uint8_t *scratch;
    size_t capacity;
    cv_plan plan; /* of an irregular slice */
} cv_workspace;

struct cv_pipeline {
    cv_group *group;
    const cv_kernels *kernels;
    cv_collective *call;
    const cv_schedule *schedule;
    bool failed; /* the group's cause says why */
    bool detour; /* the call has more to do than to run its slices */
    unsigned window;
    uint64_t slice_count;
    uint64_t oldest, next; /* the slices in between are running */
    uint64_t turn[CV_CHANNELS];
    /* A copy of what this rank has shown, since the others take its slot's line away. */
    _Alignas(max_align_t) uint8_t shown[CV_SLOT_INLINE];
    size_t bytes_seen;
    uint64_t past; /* the hash of all earlier calls */

    /* A wait on the board that has met another signature, and goes on only to see them all. */
    const cv_step *disputed;
    cv_time disputed_since;

    /* Made by the first call that can use it. */
    struct cv_fabric *fabric;
    bool fabric_refused; /* on every rank, and for good */

    cv_schedules schedules;
    cv_site site;

    /* These are the two arrays below, until a long link calls for a deeper window. */
    cv_workspace *workspaces;
    cv_slice *slices;
    unsigned places; /* in each; a power of two */
    cv_workspace first_workspaces[CV_MAX_WINDOW];
    cv_slice first_slices[CV_MAX_WINDOW];
};

/* `pipeline` is zeroed, and is to be freed even if this fails. */
CV_MUST_USE covey_status cv_pipeline_init(cv_pipeline *pipeline, cv_group *group, cv_error *error);
void cv_pipeline_free(cv_pipeline *pipeline);

/* The group's history must not include the call yet. */
void cv_pipeline_start(cv_pipeline *pipeline, cv_collective *call);

/* For a call with phases: runs `schedule` next. NULL stands for a lack of memory. */
void cv_pipeline_run(cv_pipeline *pipeline, const cv_schedule *schedule);

/* Breaks the communicator, and blames this rank. */
void cv_pipeline_fail_here(cv_pipeline *pipeline, const cv_error *why);

void cv_pipeline_close_fabric(cv_pipeline *pipeline);

bool cv_pipeline_advance_slices(cv_pipeline *pipeline);
bool cv_pipeline_advance_detour(cv_pipeline *pipeline);

/* Takes each running slice as far as it can go. Returns whether any moved. */
static inline bool cv_pipeline_advance(cv_pipeline *pipeline)
{
    return CV_UNLIKELY(pipeline->detour) ? cv_pipeline_advance_detour(pipeline)
                                         : cv_pipeline_advance_slices(pipeline);
}

/* For each tick. Returns whether a long transfer has moved since the last. */
bool cv_pipeline_tick(cv_pipeline *pipeline);

/* Lets go of the call's buffers. */
void cv_pipeline_cancel(cv_pipeline *pipeline);

/* A rank that the oldest slice is waiting for, or COVEY_NO_PEER. */
int cv_pipeline_awaited(const cv_pipeline *pipeline);

/* Whether it waits for `rank` to do something, as opposed to an answer that may be on its way. */
bool cv_pipeline_needs(const cv_pipeline *pipeline, int rank);

/* Asks for nudges from the seats that it waits for. Returns false if one has posted already. */
bool cv_pipeline_prepare_sleep(cv_pipeline *pipeline);

static inline bool cv_pipeline_finished(const cv_pipeline *pipeline)
{
    return !pipeline->failed && pipeline->oldest == pipeline->slice_count;
}

#endif
