/*
 * Carries one message between a device and the engine, a piece at a time, through pinned memory.
 * Outward, it fetches a few pieces ahead of the flow, once the receiver has accepted. Inward, it
 * takes each frame as it comes; those that the device is not ready for wait in the heap.
 * It stands idle while a link moves registered memory by itself.
 */
#ifndef CV_ENGINE_CONVEYOR_H
#define CV_ENGINE_CONVEYOR_H

#include "device/device.h"
#include "engine/transfer.h"

typedef struct cv_conveyor {
    cv_hatch hatch;
    cv_device *device;
    cv_buffer memory;  /* plain or scattered, in the device's addresses */
    cv_transfer *send; /* NULL if it runs inward */
    cv_list waiting;   /* loads that have yet to be queued on the device */
    cv_list queued, fetched;
    size_t loads;   /* in the last two lists */
    size_t planned; /* bytes of a send that have been put in loads */
    cv_error error;
} cv_conveyor;

/* Returns the buffer that its transfer is to use. */
cv_buffer cv_conveyor_start(cv_conveyor *conveyor, cv_device *device, cv_buffer memory,
                            cv_transfer *send);

/* Not before the caller's stream is done with the memory. Returns whether it moved. */
bool cv_conveyor_advance(cv_conveyor *conveyor);

static inline bool cv_conveyor_awaits_device(const cv_conveyor *conveyor)
{
    return !cv_list_empty(&conveyor->waiting) || !cv_list_empty(&conveyor->queued);
}

/* After its transfer has ended. Once it returns, nothing uses the memory. */
void cv_conveyor_stop(cv_conveyor *conveyor);

#endif
