/* What stands behind the public handles, and the frame of every call that starts an operation. */
#ifndef CV_API_COMM_H
#define CV_API_COMM_H

#include "api/driver.h"
#include "api/last_error.h"
#include "api/options.h"
#include "coll/runner.h"
#include "engine/message.h"
#include "link/tls/key.h"
#include "member/job.h"

struct covey_comm {
    cv_driver driver;
    size_t holds; /* the handle's, and one for each request that is yet to be waited for */
    int rank, size;
    cv_runner *runner;
    cv_job job;
    cv_poller *poller;
    cv_key key;
    covey_options options;
};

struct covey_request {
    covey_comm *comm;
    union {
        cv_request core; /* each of the others starts with one */
        cv_message message;
        cv_collective collective;
    };
};

/* Forms a job from options that are resolved. */
CV_MUST_USE covey_status cv_comm_open(const covey_options *options, covey_comm **world,
                                      cv_error *error);

/* Leaves the driver and gives up one hold. The last frees the communicator. */
void cv_comm_release(covey_comm *comm);

/* Between cv_driver_enter and cv_call_finish: finds room for an operation, which is `on_stack` if
 * the call blocks. Returns NULL, with the thread's error set, if there is none. */
covey_request *cv_call_prepare(covey_comm *comm, covey_request *on_stack, bool blocking);

/* Pushes the started operation on, waits for it or hands it out, and leaves the driver. */
covey_status cv_call_finish(covey_request *operation, covey_request **handle);

#endif
