/*
 * Lets one link, the *rider*, set its pipes up over another, the *carrier*, and so do without a
 * port and a handshake of its own. The tap stands between the carrier and its user, and passes to
 * the rider the events of each pipe whose `rider` is set. Calls need the job's lock.
 */
#ifndef CV_LINK_TAP_H
#define CV_LINK_TAP_H

#include "link/link.h"

/* The networks that a rider taps. It dials on the first, which must be there; the second may be
 * NULL. */
#define CV_CARRIERS 2

typedef struct cv_rider_ops {
    /* A peer has dialled, and may want either link. Sets `carrier->rider`, or closes the pipe. */
    void (*called)(cv_link *rider, cv_pipe *carrier);

    /* Returns false, having forgotten the pipe, if a caller's first byte is not for the rider. */
    bool (*received)(cv_pipe *carrier, const uint8_t *bytes, size_t length);

    /* As their namesakes in cv_link_events; `opened` is only for a pipe that the rider dialled. */
    void (*opened)(cv_pipe *carrier);
    void (*writable)(cv_pipe *carrier);
    void (*closed)(cv_pipe *carrier, cv_close_reason reason, const char *detail);
} cv_rider_ops;

typedef struct cv_tap {
    cv_link *carrier; /* the rider sets this; the rest starts zeroed */
    cv_link *rider;
    const cv_rider_ops *ops;
    cv_link_events events;
    const cv_link_events *users_events;
} cv_tap;

void cv_taps_mount(cv_tap taps[CV_CARRIERS], cv_link *rider, const cv_rider_ops *ops);

/* Does nothing to taps that were never mounted. */
void cv_taps_unmount(cv_tap taps[CV_CARRIERS]);

void cv_taps_flush(const cv_tap taps[CV_CARRIERS]);

#endif
