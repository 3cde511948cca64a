/* One rank's presence in a job, which all its communicators share. */
#ifndef CV_API_RUNTIME_H
#define CV_API_RUNTIME_H

#include "api/driver.h"
#include "api/last_error.h"
#include "api/message_pool.h"
#include "api/options.h"
#include "api/request_notice.h"
#include "api/rpc_server.h"
#include "coll/call.h"
#include "link/tls/key.h"
#include "member/job.h"
#include "os/descriptor.h"

typedef struct cv_runtime {
    unsigned fork_stamp;
    cv_driver driver;

    /* The memory and the lock last while anything that a user holds points here: a communicator,
     * or a request that is yet to be waited for. */
    size_t holds;
    size_t open_comms;   /* the job is left when the last one closes */
    bool closing;        /* it has, and nothing more may start */
    size_t coming_comms; /* being derived */

    cv_pool requests; /* apart from the engine's, since they may outlive it */
    cv_notices notices;
    cv_listener listener;
    cv_server server;
    cv_message_pool *message_pool; /* NULL until it is needed */
    struct cv_trace *trace;        /* NULL unless it is set */

    cv_job job;
    cv_founder founder;
    cv_poller *poller;
    cv_watch lifeline; /* see launched.c */
    cv_key key;
    covey_options options;

    /* Set once, and read without the lock. */
    _Atomic(struct cv_device *) device;
    atomic_bool minds_devices; /* it has one, or the setting nccl */

    /* Added to under the lock, and read without it. */
    atomic_uint user_op_count;
    cv_user_op user_ops[COVEY_LAST_USER_OP - COVEY_FIRST_USER_OP + 1];
} cv_runtime;

/* In a forked child, a job that was the parent's has no threads, descriptors or shared memory, and
 * its lock may be held for ever. So a public call asks this before it enters the driver. */
static inline bool cv_runtime_is_inherited(const cv_runtime *runtime)
{
    return cv_is_inherited(&runtime->fork_stamp);
}

/* The same, as a failure of the calling thread. */
static inline covey_status cv_runtime_refuse_inherited(const cv_runtime *runtime)
{
    if (!cv_runtime_is_inherited(runtime))
        return COVEY_OK;
    return cv_bad_argument("this job belongs to the process that this one was forked from; a "
                           "child needs a covey_init of its own");
}

/* Forms a job from options that are resolved. On success the caller is inside the driver, and has
 * the one hold. */
CV_MUST_USE covey_status cv_runtime_open(const covey_options *options, cv_runtime **runtime,
                                         cv_error *error);

/* Inside the driver: leaves the job, and gives back its threads and descriptors. */
covey_status cv_runtime_close(cv_runtime *runtime, cv_error *error);

/* Leaves the driver and gives up one hold. */
void cv_runtime_release(cv_runtime *runtime);

#endif
