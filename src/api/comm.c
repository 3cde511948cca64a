/* A communicator's life: covey_init, covey_close, and the questions that it answers in between. */
#include "api/comm.h"

#include <stdlib.h>

#include "api/launched.h"
#include "api/membership.h"
#include "engine/route.h"
#include "member/news.h"

/* In seconds; a deadline this far off still fits the clock. */
#define LONGEST_TIMEOUT 1e9

covey_status cv_comm_create(cv_runtime *runtime, cv_group *group, covey_comm **created,
                            cv_error *error)
{
    covey_comm *comm = malloc(sizeof *comm);
    if (!comm)
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory");
    *comm =
        (covey_comm){.runtime = runtime, .group = group, .rank = group->rank, .size = group->size};
    covey_status status = cv_runner_create(group, &comm->runner, error);
    if (status != COVEY_OK) {
        free(comm);
        return status;
    }
    runtime->holds++;
    runtime->open_comms++;
    *created = comm;
    return COVEY_OK;
}

static covey_status open_first(cv_runtime *runtime, covey_comm **world, cv_error *error)
{
    cv_job *job = &runtime->job;
    if (!job->joined) {
        CV_TRY(cv_comm_create(runtime, &job->world, world, error));
        (*world)->is_world = true;
        return COVEY_OK;
    }
    cv_group *group = job->arrival, *scaffold = job->scaffold;
    job->arrival = job->scaffold = NULL;
    return cv_membership_settle(runtime, group, scaffold, NULL, world, error);
}

covey_status cv_comm_open_world(const covey_options *options, covey_comm **world, cv_error *error)
{
    cv_runtime *runtime;
    CV_TRY(cv_runtime_open(options, &runtime, error));
    covey_status status = open_first(runtime, world, error);
    cv_error ignored;
    if (status != COVEY_OK)
        cv_runtime_close(runtime, &ignored);
    cv_runtime_release(runtime);
    return status;
}

covey_status covey_init(const covey_options *options, covey_comm **world)
{
    if (!world)
        return cv_bad_argument("covey_init: world is NULL");
    *world = NULL;
    /* Not the thread's own, which a success leaves alone. */
    cv_error error;
    covey_options resolved;
    covey_status status = cv_options_resolve(options, &resolved, &error);
    if (status == COVEY_OK)
        status = cv_launched_open_world(&resolved, world, &error);
    cv_wipe(&resolved, sizeof resolved);
    if (status != COVEY_OK)
        *cv_last_error() = error;
    return status;
}

static void let_calls_run_out(covey_comm *comm)
{
    cv_runtime *runtime = comm->runtime;
    comm->closing = true;
    /* Already now, or a recovery that is cut short would hand out a communicator of a dead job. */
    runtime->closing |= runtime->open_comms == 1;
    while (atomic_load_explicit(&comm->pins, memory_order_acquire) > 0) {
        cv_job_stop_group(&runtime->job, comm->group);
        cv_driver_leave(&runtime->driver);
        cv_thread_yield();
        cv_driver_enter(&runtime->driver);
    }
    runtime->closing |= runtime->open_comms == 1;
}

covey_status covey_close(covey_comm *comm)
{
    /* A child frees nothing: a thread of its parent may have been in the middle of a change. */
    if (!comm || cv_runtime_is_inherited(comm->runtime))
        return COVEY_OK;
    cv_runtime *runtime = comm->runtime;
    cv_driver_enter(&runtime->driver);
    if (runtime->open_comms <= 1 && cv_notices_in_callback(&runtime->notices)) {
        cv_driver_leave(&runtime->driver);
        return cv_bad_argument("covey_close: a callback cannot close its job's last communicator");
    }
    if (runtime->open_comms <= 1 && cv_server_in_handler(&runtime->server)) {
        cv_driver_leave(&runtime->driver);
        return cv_bad_argument("covey_close: a handler cannot close its job's last communicator");
    }
    let_calls_run_out(comm);
    covey_status status = COVEY_OK;
    if (--runtime->open_comms > 0) {
        cv_job_close_group(&runtime->job, comm->group);
        cv_engine_advance(&runtime->job.engine);
    } else {
        /* The goodbye tells the other ranks how far it had come. */
        cv_job_stop_group(&runtime->job, comm->group);
        status = cv_runtime_close(runtime, cv_last_error());
    }
    cv_runner_destroy(comm->runner);
    cv_group_destroy(comm->group);
    if (comm->group != &runtime->job.world)
        free(comm->group);
    cv_runtime_release(runtime);
    free(comm);
    return status;
}

covey_status covey_abort(covey_comm *comm)
{
    if (!comm)
        return cv_bad_argument("covey_abort: comm is NULL");
    cv_runtime *runtime = comm->runtime;
    CV_TRY(cv_runtime_refuse_inherited(runtime));
    cv_driver_enter(&runtime->driver);
    cv_job_abort_group(&runtime->job, comm->group);
    cv_engine_advance(&runtime->job.engine);
    cv_driver_leave(&runtime->driver);
    return COVEY_OK;
}

covey_status covey_set_late_timeout(covey_comm *comm, double seconds)
{
    if (!comm)
        return cv_bad_argument("covey_set_late_timeout: comm is NULL");
    if (!(seconds >= 0 && seconds <= LONGEST_TIMEOUT)) {
        return cv_bad_argument("covey_set_late_timeout: seconds is %g, not 0 to %g", seconds,
                               LONGEST_TIMEOUT);
    }
    cv_time limit = (cv_time)(seconds * (double)CV_SECOND);
    CV_TRY(cv_runtime_refuse_inherited(comm->runtime));
    cv_driver_enter(&comm->runtime->driver);
    comm->group->late_timeout = limit == 0 && seconds > 0 ? 1 : limit;
    cv_driver_leave(&comm->runtime->driver);
    return COVEY_OK;
}

uint64_t covey_comm_id(const covey_comm *comm)
{
    return comm ? comm->group->id : 0;
}

int covey_rank(const covey_comm *comm)
{
    return comm ? comm->rank : -1;
}

int covey_size(const covey_comm *comm)
{
    return comm ? comm->size : -1;
}

const char *covey_link_name(covey_comm *comm, int peer)
{
    if (!comm || peer < 0 || peer >= comm->size || cv_runtime_is_inherited(comm->runtime))
        return NULL;
    if (peer == comm->rank)
        return "self";
    cv_driver_enter(&comm->runtime->driver);
    cv_link_kind kind = cv_route_bulk_link(comm->group->engine, comm->group->members[peer]);
    cv_driver_leave(&comm->runtime->driver);
    return cv_route_link_name(kind);
}
