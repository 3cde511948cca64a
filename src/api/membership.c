/* The public calls that end alike on every rank that remains. */
#include "api/membership.h"

#include "api/collective.h"
#include "api/derivation.h"
#include "member/meeting.h"
#include "member/news.h"

static void await(cv_runtime *runtime, const cv_request *request)
{
    cv_engine_advance(&runtime->job.engine);
    cv_driver_wait(&runtime->driver, &request->done);
}

covey_status cv_membership_settle(cv_runtime *runtime, cv_group *group, cv_group *scaffold,
                                  cv_group *predecessor, covey_comm **comm, cv_error *error)
{
    cv_derivation call;
    cv_derivation_adopt(&call, runtime, group, scaffold, predecessor, comm);
    await(runtime, &call.request);
    if (call.request.error.status != COVEY_OK)
        *error = call.request.error;
    return call.request.error.status;
}

/* Another thread may close `group` during either wait. */
static covey_status meet(cv_runtime *runtime, cv_group *group, cv_attendance *call,
                         covey_comm **next, cv_error *error)
{
    uint64_t id = group->id;
    cv_meeting_attend(call, group);
    await(runtime, &call->request);
    if (call->request.error.status != COVEY_OK) {
        *error = call->request.error;
        return error->status;
    }
    if (!call->successor)
        return COVEY_OK;
    return cv_membership_settle(runtime, call->successor, call->scaffold,
                                cv_group_find(&runtime->job.engine, id), next, error);
}

covey_status cv_membership_recover(cv_runtime *runtime, cv_group *group, covey_comm **next,
                                   cv_error *error)
{
    cv_attendance call = {.name = "recover", .agenda = CV_AGENDA_RECOVER};
    return meet(runtime, group, &call, next, error);
}

/* Where the listener gets each new world, a call of the program's only starts the recovery. */
static bool is_listeners_affair(const covey_comm *comm, const cv_attendance *call)
{
    const cv_runtime *runtime = comm->runtime;
    /* A world that was made before there was a listener waits for this call. */
    if (comm->group->id != runtime->job.world_id && runtime->notices.idle &&
        cv_meeting_pending(comm->group) != CV_AGENDA_NONE)
        return false;
    return call->agenda == CV_AGENDA_RECOVER && call->excluded_count == 0 && comm->is_world &&
           runtime->listener.run && runtime->job.engine.self.terms.on_loss == CV_ON_LOSS_RECOVER;
}

static covey_status enter_and_meet(covey_comm *comm, cv_attendance *call, covey_comm **next)
{
    cv_runtime *runtime = comm->runtime;
    CV_TRY(cv_runtime_refuse_inherited(runtime));
    cv_error *error = cv_last_error();
    covey_status status = COVEY_OK;
    cv_driver_enter(&runtime->driver);
    if (runtime->closing || comm->closing) {
        status =
            cv_fail(error, COVEY_ERR_ABORTED, "%s failed: the communicator was closed", call->name);
    } else if (!is_listeners_affair(comm, call)) {
        status = meet(runtime, comm->group, call, next, error);
    } else if (comm->group->id == runtime->job.world_id) {
        cv_meeting_recover_later(comm->group);
        cv_driver_turn(&runtime->driver);
    }
    cv_driver_leave(&runtime->driver);
    return status;
}

static covey_status check_pair(const char *call, const covey_comm *comm, covey_comm **next)
{
    if (next)
        *next = NULL;
    if (!comm || !next)
        return cv_bad_argument("%s: %s is NULL", call, comm ? "next" : "comm");
    return COVEY_OK;
}

covey_status covey_recover(covey_comm *comm, covey_comm **next)
{
    CV_TRY(check_pair(__func__, comm, next));
    cv_attendance call = {.name = "recover", .agenda = CV_AGENDA_RECOVER};
    return enter_and_meet(comm, &call, next);
}

covey_status covey_shrink(covey_comm *comm, const int *ranks, int count, covey_comm **next)
{
    CV_TRY(check_pair(__func__, comm, next));
    if (count < 0 || count >= comm->size)
        return cv_bad_argument("covey_shrink: count is %d, not 0 to %d", count, comm->size - 1);
    if (!ranks && count > 0)
        return cv_bad_argument("covey_shrink: ranks is NULL, but count is %d", count);
    for (int i = 0; i < count; i++) {
        if (ranks[i] < 0 || ranks[i] >= comm->size)
            return cv_bad_argument("covey_shrink: ranks[%d] is %d, but the ranks are 0 to %d", i,
                                   ranks[i], comm->size - 1);
    }
    cv_attendance call = {
        .name = "shrink", .agenda = CV_AGENDA_RECOVER, .excluded = ranks, .excluded_count = count};
    return enter_and_meet(comm, &call, next);
}

covey_status covey_agree(covey_comm *comm, uint64_t *flags)
{
    if (!comm || !flags)
        return cv_bad_argument("covey_agree: %s is NULL", comm ? "flags" : "comm");
    cv_attendance call = {.name = "agree", .agenda = CV_AGENDA_AGREE, .flags = *flags};
    CV_TRY(enter_and_meet(comm, &call, NULL));
    *flags = call.flags;
    return COVEY_OK;
}

/* ---- Resizing -------------------------------------------------------------------------------- */

/* One small allreduce, which is all that a resize with nothing to do costs. */
static covey_status poll_ranks(covey_comm *comm, uint8_t *anyone)
{
    cv_draft draft;
    cv_draft_begin(&draft, comm, CV_RESIZE, NULL);
    if (!cv_draft_reduction(&draft, COVEY_U8, COVEY_BOR) ||
        !cv_draft_count(&draft, "count", 1, 1) || !cv_draft_buffers(&draft, anyone, anyone, 1))
        return cv_draft_refuse(&draft);
    return cv_draft_run(&draft);
}

CV_APART static covey_status resize(covey_comm *comm, covey_comm **next)
{
    cv_attendance call = {.name = "resize", .agenda = CV_AGENDA_RESIZE};
    return enter_and_meet(comm, &call, next);
}

static covey_status poll_and_resize(covey_comm *comm, covey_comm **next)
{
    cv_runtime *runtime = comm->runtime;
    const cv_job *job = &runtime->job;
    CV_TRY(cv_runtime_refuse_inherited(runtime));
    cv_driver_enter(&runtime->driver);
    bool resumed = cv_meeting_pending(comm->group) == CV_AGENDA_RESIZE;
    /* An aborted one may have been replaced in the background, and fails for its abort. */
    bool fit = comm->group->id == job->world_id || comm->group->aborted;
    uint8_t anyone =
        job->wants_to_leave ||
        (job->door.count > 0 && (uint32_t)comm->size < job->engine.self.terms.max_size);
    cv_driver_leave(&runtime->driver);

    if (resumed)
        return resize(comm, next);
    if (!fit) {
        return cv_bad_argument("covey_resize: comm is %s",
                               comm->is_world ? "a world that has been replaced" : "not the world");
    }
    CV_TRY(poll_ranks(comm, &anyone));
    return anyone ? resize(comm, next) : COVEY_OK;
}

covey_status covey_resize(covey_comm *comm, covey_comm **next)
{
    CV_TRY(check_pair(__func__, comm, next));
    cv_comm_pin(comm);
    return cv_comm_unpin(comm, poll_and_resize(comm, next));
}

covey_status covey_leave(covey_comm *comm)
{
    if (!comm)
        return cv_bad_argument("covey_leave: comm is NULL");
    CV_TRY(cv_runtime_refuse_inherited(comm->runtime));
    cv_driver_enter(&comm->runtime->driver);
    comm->runtime->job.wants_to_leave = true;
    cv_driver_leave(&comm->runtime->driver);
    return COVEY_OK;
}
