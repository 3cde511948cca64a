/* What stands behind a covey_comm. */
#ifndef CV_API_COMM_H
#define CV_API_COMM_H

#include "api/last_error.h"
#include "api/runtime.h"
#include "coll/runner.h"

struct covey_comm {
    cv_runtime *runtime;
    cv_group *group;
    cv_runner *runner;
    int rank, size;
    bool closing;
    atomic_uint pins; /* calls of several steps, which a close lets run out */
    bool is_world;    /* or has been */
};

/* Inside the driver. Unless `group` is the founders' world, a success takes it over. */
CV_MUST_USE covey_status cv_comm_create(cv_runtime *runtime, cv_group *group, covey_comm **comm,
                                        cv_error *error);

static inline void cv_comm_pin(covey_comm *comm)
{
    atomic_fetch_add_explicit(&comm->pins, 1, memory_order_relaxed);
}

/* After this, another thread's close may free it. Passes `status` on. */
static inline covey_status cv_comm_unpin(covey_comm *comm, covey_status status)
{
    atomic_fetch_sub_explicit(&comm->pins, 1, memory_order_release);
    return status;
}

/* Forms a job from options that are resolved. */
CV_MUST_USE covey_status cv_comm_open_world(const covey_options *options, covey_comm **world,
                                            cv_error *error);

#endif
