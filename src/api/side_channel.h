/* Formation over a caller's all-gather. The callback runs on the calling thread, outside the lock.
 */
#ifndef CV_API_SIDE_CHANNEL_H
#define CV_API_SIDE_CHANNEL_H

#include "api/runtime.h"

/* Tells every rank whether each is ready, so that none waits for one that has given up. Returns
 * this rank's own failure, which `error` holds on entry, or else the first of another's. */
CV_MUST_USE covey_status cv_side_channel_ready(const covey_options *options, covey_status status,
                                               cv_error *error);

/* Inside the driver: does the all-gather that formation is waiting for. */
void cv_side_channel_gather(cv_runtime *runtime);

#endif
