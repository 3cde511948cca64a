/*
 * Level-triggered readiness of descriptors. All calls need the job's lock, except cv_poller_sleep
 * and cv_poller_wake. Sleeping consumes no event, so a watch may be removed and freed while
 * another thread sleeps.
 */
#ifndef CV_OS_POLLER_H
#define CV_OS_POLLER_H

#include <stdbool.h>

#include "base/error.h"
#include "base/time.h"

enum {
    CV_READABLE = 1,
    CV_WRITABLE = 2,
    CV_FAILED = 4 /* an error or a hang-up: reported whether asked for or not */
};

typedef struct cv_poller cv_poller;

/* Embedded in its owner, which sets the fields before cv_poller_add. */
typedef struct cv_watch {
    int fd;
    unsigned wanted;
    void (*ready)(struct cv_watch *watch, unsigned events);
} cv_watch;

CV_MUST_USE covey_status cv_poller_create(cv_poller **poller, cv_error *error);
void cv_poller_destroy(cv_poller *poller);

CV_MUST_USE covey_status cv_poller_add(cv_poller *poller, cv_watch *watch, cv_error *error);

/* Costs nothing if `wanted` is unchanged. */
void cv_poller_want(cv_poller *poller, cv_watch *watch, unsigned wanted);

/* The watch gets no further call, even within the dispatch that is running. */
void cv_poller_remove(cv_poller *poller, cv_watch *watch);

/* Calls the watches that are ready, without waiting. Returns whether there were any. */
bool cv_poller_dispatch(cv_poller *poller);

/* Waits for a ready watch, a wake or `deadline`, and may return early. One thread at a time. */
void cv_poller_sleep(cv_poller *poller, cv_time deadline);

/* Ends the current sleep, or else the next one. */
void cv_poller_wake(cv_poller *poller);

#endif
