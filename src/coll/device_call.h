/*
 * A collective that has to do with a device. It passes through phases, each of which is a schedule
 * for the ordinary pipeline, under the call's one signature:
 *
 *     wait for the caller's stream
 *     with nccl=on, if it is large:  vote on the fabric; the first time, compare devices and join
 *     then one of:                   the host's schedule, staged if a buffer is on the device
 *                                    the fabric's schedule, and a barrier
 *                                    the host's compressed schedule, after any survey
 *
 * With nccl=on a barrier votes too, and its schedule on the fabric is a greeting within each host.
 * Without a vote, other ranks cannot tell where this rank's buffers are.
 */
#ifndef CV_COLL_DEVICE_CALL_H
#define CV_COLL_DEVICE_CALL_H

#include "coll/extents.h"
#include "coll/pipeline.h"
#include "device/fabric.h"

typedef enum cv_phase {
    CV_PHASE_STREAM,
    CV_PHASE_VOTE,
    CV_PHASE_COMPARE,
    CV_PHASE_JOIN,
    CV_PHASE_FABRIC,
    CV_PHASE_BARRIER,
    CV_PHASE_FETCH, /* of all that a compressor surveys */
    CV_PHASE_PREPARE,
    CV_PHASE_HOST,
    CV_PHASE_ENDED
} cv_phase;

/* What a running slice has on the device's side. */
typedef struct cv_berth {
    cv_room room;
    cv_mark mark;
    uint64_t task; /* of the fabric, that it waits for; or 0 */
} cv_berth;

/* A whole buffer of a compressed call, and its copy on the host. */
typedef struct cv_shadow {
    const void *source; /* on the device, or NULL; likewise */
    void *target;
    uint8_t *copy;
} cv_shadow;

struct cv_device_call {
    /* Set by the caller, who zeroes the rest. */
    cv_device *device; /* NULL on a rank that only votes */
    bool send_on_device, recv_on_device, residual_on_device;
    cv_mark stream;

    cv_pipeline *pipeline; /* NULL until it runs */
    cv_phase phase;
    const cv_schedule *on_host; /* what a call with host buffers runs */
    cv_schedule schedule;       /* of the phase */
    bool queued;                /* it has put work on the device */
    bool waiting;               /* for the device, as of its last turn */
    cv_berth berths[CV_MAX_WINDOW];

    /* Staging's. */
    cv_plan draft;
    cv_extents used, fetched, stored;
    cv_shadow shadows[2]; /* of `send` and `recv` together, and of the residual */
    uint64_t lined_up;    /* slices that have passed that step */

    /* The fabric's. */
    bool holds_fabric;
    uint8_t objection;
    uint64_t exchanges[2]; /* that have had their turn: inward, and outward */
    int *team;
};

/* The pipeline's turn for such a call. Returns whether it moved. */
bool cv_device_call_advance(cv_pipeline *pipeline);

/* Lets go of everything, however far it has come. If that is not to its end, no more of its work
 * runs on the device once this returns, and the fabric is closed. */
void cv_device_call_end(cv_device_call *own);

/* For a timeout: what it waits for. */
const char *cv_device_call_awaits(const cv_device_call *own);

static inline cv_berth *cv_device_call_berth(cv_device_call *call, cv_range part)
{
    return &call->berths[part.first / call->schedule.strategy.slice % CV_MAX_WINDOW];
}

/* ---- Each of these fills in the schedule of a phase. Those that can fail lack memory. -------- */

/* staging.c. The window is as many slices, each with a room of that size, as may run at once. */
unsigned cv_staging_window(size_t room);
void cv_staging_schedule(cv_device_call *call);

/* staging_whole.c */
CV_MUST_USE bool cv_shadows_schedule(cv_device_call *own);

/* fabric_meeting.c. A vote leaves `objection` set if it was on any rank. */
bool cv_fabric_may_serve(const cv_site *site, const cv_signature *signature);
void cv_fabric_schedule_vote(cv_device_call *call);
void cv_fabric_schedule_comparison(cv_device_call *call);
void cv_fabric_schedule_joining(cv_device_call *call);
void cv_fabric_schedule_greeting(cv_device_call *call);

/* fabric_shards.c */
size_t cv_fabric_slice_bytes(const cv_layout *layout);
size_t cv_fabric_memory_bytes(const cv_layout *layout);
CV_MUST_USE bool cv_fabric_schedule_shards(cv_device_call *own);

#endif
