/* How a call finds out that it has to do with a device. These are called outside the driver. */
#ifndef CV_API_DEVICE_H
#define CV_API_DEVICE_H

#include "api/comm.h"
#include "device/device.h"

/* The one question that a rank with no device, and without `nccl`, ever asks. */
static inline bool cv_comm_minds_devices(const covey_comm *comm)
{
    return CV_UNLIKELY(atomic_load_explicit(&comm->runtime->minds_devices, memory_order_relaxed));
}

/* NULL if none is attached; and in a forked child, whose call is about to be refused. */
static inline cv_device *cv_comm_device(const covey_comm *comm)
{
    if (cv_runtime_is_inherited(comm->runtime))
        return NULL;
    return atomic_load_explicit(&comm->runtime->device, memory_order_acquire);
}

/* These two set the thread's error, for the public function covey_CALL. `device` may be NULL. */
CV_MUST_USE covey_status cv_call_locate(const cv_device *device, const char *call, const char *name,
                                        const cv_buffer *buffer, bool *on_device);
CV_MUST_USE covey_status cv_call_mark_stream(const cv_device *device, const char *call,
                                             cv_mark *mark);

/* For a call that takes only host memory; here `call` is its whole name. */
CV_MUST_USE covey_status cv_call_require_host(const cv_runtime *runtime, const char *call,
                                              const char *name, const void *data, size_t bytes);

#endif
