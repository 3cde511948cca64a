/* A communicator's life: covey_init, covey_close, and the questions that it answers in between. */
#include "api/comm.h"

#include <stdlib.h>

#include "engine/route.h"

static covey_status create(cv_runtime *runtime, cv_group *group, covey_comm **created,
                           cv_error *error)
{
    covey_comm *comm = malloc(sizeof *comm);
    if (!comm)
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory");
    *comm = (covey_comm){runtime, group, NULL, group->rank, group->size};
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

covey_status cv_comm_open_world(const covey_options *options, covey_comm **world, cv_error *error)
{
    cv_runtime *runtime;
    CV_TRY(cv_runtime_open(options, &runtime, error));
    covey_status status = create(runtime, &runtime->job.world, world, error);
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
        status = cv_comm_open_world(&resolved, world, &error);
    cv_wipe(&resolved, sizeof resolved);
    if (status != COVEY_OK)
        *cv_last_error() = error;
    return status;
}

covey_status covey_close(covey_comm *comm)
{
    if (!comm)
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
    runtime->open_comms--;
    covey_status status = cv_runtime_close(runtime, cv_last_error());
    cv_runner_destroy(comm->runner);
    cv_runtime_release(runtime);
    free(comm);
    return status;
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
    if (!comm || peer < 0 || peer >= comm->size)
        return NULL;
    if (peer == comm->rank)
        return "self";
    cv_driver_enter(&comm->runtime->driver);
    cv_link_kind kind = cv_route_bulk_link(comm->group->engine, comm->group->members[peer]);
    cv_driver_leave(&comm->runtime->driver);
    return cv_link_kind_name(kind);
}
