/*
 * A send, a receive or both, with a buffer on a device. Its messages start at once, so they keep
 * their place among others; only their bytes wait for the caller's stream. It ends when they have
 * ended and what they received is on the device.
 */
#ifndef CV_ENGINE_SHIPMENT_H
#define CV_ENGINE_SHIPMENT_H

#include "engine/conveyor.h"
#include "engine/swap.h"

typedef struct cv_consignment {
    cv_errand errand; /* for the half that is not wanted, its rank is COVEY_NO_PEER */
    bool on_device;
} cv_consignment;

typedef struct cv_shipment {
    cv_request request;
    cv_task task;
    cv_swap swap;
    cv_device *device;
    cv_mark stream;
    cv_conveyor out, in;
    void *data; /* freed at its end */
} cv_shipment;

/* Takes over `stream`, the mark that it must wait for, and `data`. */
void cv_shipment_start(cv_shipment *shipment, cv_group *group, cv_device *device, cv_mark stream,
                       const cv_consignment *out, const cv_consignment *in, void *data);

#endif
