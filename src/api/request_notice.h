/* How a job's requests announce their ends to a program that does not wait: callbacks, and the
 * descriptor for an event loop. Everything here is called inside the driver. */
#ifndef CV_API_REQUEST_NOTICE_H
#define CV_API_REQUEST_NOTICE_H

#include "api/driver.h"
#include "os/beacon.h"
#include "os/workers.h"

typedef struct cv_notices {
    cv_workers thread;
    size_t callbacks; /* given, and not yet returned from */
    bool idle;        /* there are none */
    bool closed;

    bool lit; /* a request has ended since the last clear */
    bool has_beacon;
    cv_beacon beacon;
} cv_notices;

void cv_notices_init(cv_notices *notices);

/* Waits until every callback has run, so their requests must have ended, and no more may start.
 * Then gives back the thread and the descriptor. Not from a callback. */
void cv_notices_close(cv_notices *notices, cv_driver *driver);

static inline bool cv_notices_in_callback(cv_notices *notices)
{
    return !notices->closed && cv_workers_include_caller(&notices->thread);
}

/* The request of a non-blocking call has ended. */
void cv_notices_announce(covey_request *request);

#endif
