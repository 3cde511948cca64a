/*
 * A rank's device: its adapter, with failures put into words, and the pinned memory through which
 * data passes. Unless a function says otherwise, it needs the job's lock.
 *
 * Nothing that Covey queues on a device waits there for other work: it is queued only once the
 * host has seen that it can run. So the queues always drain soon, and a request can end at once.
 */
#ifndef CV_DEVICE_DEVICE_H
#define CV_DEVICE_DEVICE_H

#include "device/pinned.h"
#include "os/thread.h"

typedef struct cv_device {
    covey_device adapter;
    char name[48];
    cv_time patience; /* with its queues, and with a fabric that is closing; 0: no limit */
    cv_pinned_pool pinned;
    bool stuck; /* its queues did not drain, so no memory that they may use is ever given back */

    /* Two fabrics that run at once on one device may wait for each other, so they take turns. */
    bool fabric_busy;
    bool fabric_failed;

    pthread_mutex_t lock;
    pthread_cond_t fewer_fabrics;
    unsigned fabrics; /* under `lock`: those whose threads still run */
} cv_device;

/* A point in a queue or a stream. Zeroed, it counts as reached. */
typedef struct cv_mark {
    void *handle;
    bool pending;
} cv_mark;

/* These two may take long, and are called without the job's lock. */
CV_MUST_USE covey_status cv_device_create(const covey_device *adapter, cv_time patience,
                                          cv_device **device, cv_error *error);
void cv_device_destroy(cv_device *device);

/* Any thread: puts what the adapter has returned into `error`, unless it is COVEY_OK. */
CV_MUST_USE covey_status cv_device_result(const cv_device *device, covey_status status,
                                          covey_why *why, cv_error *error);

/* Any thread. No bytes count as being on the host. */
CV_MUST_USE covey_status cv_device_locate(const cv_device *device, const void *data, size_t bytes,
                                          bool *on_device, cv_error *error);

CV_MUST_USE covey_status cv_device_copy(const cv_device *device, covey_queue queue, void *to,
                                        const void *from, size_t bytes, cv_error *error);

/* Any thread, for these four. A mark that is found to be reached has been forgotten. */
CV_MUST_USE covey_status cv_mark_queue(const cv_device *device, covey_queue queue, cv_mark *mark,
                                       cv_error *error);
CV_MUST_USE covey_status cv_mark_stream(const cv_device *device, void *stream, cv_mark *mark,
                                        cv_error *error);
CV_MUST_USE covey_status cv_mark_poll(const cv_device *device, cv_mark *mark, cv_error *error);
void cv_mark_forget(const cv_device *device, cv_mark *mark);

/* Any thread: waits for all that is queued. Returns false if its patience ran out. */
CV_MUST_USE bool cv_device_await_queues(const cv_device *device);

/* The same, for a request that ends early. It may leave the device stuck. */
void cv_device_drain(cv_device *device);

/* Gives back a room that queued copies no longer use, and empties it. */
void cv_device_vacate(cv_device *device, cv_room *room);

static inline bool cv_device_has_fabric(const cv_device *device)
{
    return device->adapter.fabric_open && !device->fabric_failed;
}

#endif
