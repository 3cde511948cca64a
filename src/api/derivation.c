#include "api/derivation.h"

#include <stdlib.h>

#include "member/news.h"

static covey_status fail_with(cv_derivation *call, const cv_error *cause)
{
    cv_error *error = &call->request.error;
    cv_error_set(error, cause->status, cause->rank, "%s failed: %s", cv_collective_name(call->kind),
                 cause->text);
    return error->status;
}

void cv_derivation_merge(cv_derivation *call, cv_runner *runner, void *data, size_t bytes)
{
    call->merge = (cv_collective){.signature = {.kind = (uint8_t)call->kind,
                                                .count = bytes,
                                                .dtype = COVEY_U8,
                                                .op = COVEY_BOR},
                                  .in_place = true,
                                  .send = cv_buffer_plain(data, bytes),
                                  .recv = cv_buffer_plain(data, bytes)};
    cv_collective_start(&call->merge, runner);
}

/* ---- The steps, last first ------------------------------------------------------------------- */

static void stop_mapping(cv_derivation *call, bool agreed)
{
    if (!call->runner)
        return;
    cv_mapping_finish(&call->mapping, agreed);
    cv_runner_destroy(call->runner);
    call->runner = NULL;
}

static covey_status hand_over(cv_derivation *call)
{
    cv_group *child = call->child;
    stop_mapping(call, !call->objection);
    CV_TRY(cv_comm_create(call->handle.runtime, child, call->created, &call->request.error));
    child->provisional = false;
    if (!call->decreed)
        child->title = child->id;
    (*call->created)->is_world = child->title == 0;
    return COVEY_OK;
}

/* Finds out whether any rank has had trouble with its mapping. */
static covey_status vote(cv_derivation *call, cv_derivation_step *next)
{
    const cv_error *trouble = &call->mapping.request.error;
    call->objection = trouble->status != COVEY_OK;
    if (call->objection)
        cv_info(call->child->engine->log, "a communicator does without boards: %s", trouble->text);
    cv_derivation_merge(call, call->runner, &call->objection, 1);
    return cv_derivation_await(call, &call->merge.request, next);
}

static covey_status take_seat(cv_derivation *call)
{
    cv_error *trouble = &call->mapping.request.error;
    if (trouble->status == COVEY_OK)
        trouble->status = cv_mapping_seat(&call->mapping, trouble);
    return vote(call, hand_over);
}

static covey_status fetch(cv_derivation *call)
{
    if (call->objection)
        return hand_over(call);
    cv_mapping_fetch(&call->mapping);
    return cv_derivation_await(call, &call->mapping.request, take_seat);
}

static covey_status publish(cv_derivation *call)
{
    cv_group *scaffold = call->scaffold;
    CV_TRY(cv_group_make_room(scaffold, &call->request.error));
    for (int rank = 0; rank < call->child->size; rank++)
        cv_group_add(scaffold, call->child->members[rank]);
    scaffold->unshared = true;
    cv_job_open_group(scaffold);
    CV_TRY(cv_runner_create(scaffold, &call->runner, &call->request.error));

    cv_error *trouble = &call->mapping.request.error;
    trouble->status = cv_mapping_publish(&call->mapping, trouble);
    return vote(call, fetch);
}

covey_status cv_derivation_establish(cv_derivation *call)
{
    cv_group *child = call->child;
    if (call->full != COVEY_NO_PEER) {
        const cv_card *full = &child->engine->roster[call->full];
        return cv_blame(&call->request.error, COVEY_ERR_RESOURCE, full->rank,
                        "%s failed: %s has %d communicators open, which is the limit",
                        cv_collective_name(call->kind), cv_card_name(full).text, CV_MAX_GROUPS);
    }
    cv_job_open_group(child);
    return cv_mapping_init(&call->mapping, child) ? publish(call) : hand_over(call);
}

/* ---- From step to step ----------------------------------------------------------------------- */

/* The decree stands whatever follows it, so every rank gets the child, and may recover that. */
static covey_status hand_over_broken(cv_derivation *call)
{
    const cv_group *scaffold = call->scaffold;
    bool knows_cause = scaffold->broken_from != CV_UNBROKEN;
    cv_group_break(call->child, 0, knows_cause ? &scaffold->cause : &call->request.error);
    cv_group_spread_break(call->child);
    call->request.error.status = COVEY_OK;
    call->objection = true;
    return hand_over(call);
}

void cv_derivation_proceed(cv_derivation *call, covey_status status)
{
    cv_runtime *runtime = call->handle.runtime;
    if (status == COVEY_OK && call->awaited)
        return;
    if (status != COVEY_OK && call->decreed && !runtime->closing)
        status = hand_over_broken(call);
    stop_mapping(call, false);
    if (call->child) {
        runtime->coming_comms--;
        cv_job_discard_group(&runtime->job, call->scaffold);
        if (status != COVEY_OK)
            cv_job_discard_group(&runtime->job, call->child);
    }
    free(call->table);
    cv_list_remove(&call->task.node);
    cv_request_end(&call->request);
}

static covey_status resume(cv_derivation *call)
{
    const cv_request *inner = call->awaited;
    call->awaited = NULL;
    /* A fetch that fails is only an objection in the next vote. */
    if (inner->error.status != COVEY_OK && inner != &call->mapping.request) {
        call->request.error = inner->error;
        return inner->error.status;
    }
    /* An abort or a close may have come since the inner request ended. An abort of the child alone
     * comes from a rank that holds it already, so this one must get it too. */
    if (call->child && call->scaffold->aborted)
        return fail_with(call, &call->scaffold->abort_cause);
    if (call->child && call->child->orphaned) {
        return cv_fail(&call->request.error, COVEY_ERR_ABORTED,
                       "%s failed: the communicator was closed", cv_collective_name(call->kind));
    }
    return call->next(call);
}

static bool is_waiting(cv_task *task)
{
    return !CV_CONTAINER(task, cv_derivation, task)->awaited->done;
}

static bool advance(cv_task *task)
{
    cv_derivation *call = CV_CONTAINER(task, cv_derivation, task);
    if (is_waiting(task))
        return false;
    cv_derivation_proceed(call, resume(call));
    return true;
}

/* The inner requests keep the deadlines. */
static void on_tick(cv_request *request)
{
    (void)request;
}

static void on_abort(cv_request *request, const cv_error *why)
{
    cv_derivation *call = CV_CONTAINER(request, cv_derivation, request);
    if (!call->awaited->done)
        call->awaited->ops->abort(call->awaited, why);
    cv_derivation_proceed(call, fail_with(call, why));
}

static void on_cancel(cv_request *request, const cv_error *why)
{
    cv_request_cancel(CV_CONTAINER(request, cv_derivation, request)->awaited, why);
    on_abort(request, why);
}

static void begin(cv_derivation *call, cv_runtime *runtime, cv_collective_kind kind,
                  covey_comm **created)
{
    static const cv_request_ops ops = {.tick = on_tick, .abort = on_abort, .cancel = on_cancel};
    *call = (cv_derivation){.handle = {.runtime = runtime, .bytes = sizeof *call},
                            .task = {.advance = advance, .prepare_sleep = is_waiting},
                            .kind = kind,
                            .created = created,
                            .full = COVEY_NO_PEER};
    cv_request_start(&call->request, &runtime->job.engine, &ops, 0);
    cv_list_append(&runtime->job.engine.tasks, &call->task.node);
}

void cv_derivation_adopt(cv_derivation *call, cv_runtime *runtime, cv_group *child,
                         cv_group *scaffold, cv_group *predecessor, covey_comm **created)
{
    begin(call, runtime, CV_RECOVER, created);
    call->request.group = predecessor;
    call->child = child;
    call->scaffold = scaffold;
    call->decreed = true;
    runtime->coming_comms++;
    covey_status status = runtime->closing ? cv_fail(&call->request.error, COVEY_ERR_ABORTED,
                                                     "the communicator was closed")
                          : child->aborted ? fail_with(call, &child->abort_cause)
                                           : cv_derivation_establish(call);
    cv_derivation_proceed(call, status);
}

covey_status cv_derivation_start(cv_derivation *call, const covey_comm *parent,
                                 cv_collective_kind kind, bool joins, covey_comm **created)
{
    cv_runtime *runtime = parent->runtime;
    cv_error *error = &call->request.error;
    begin(call, runtime, kind, created);
    if (!joins)
        return COVEY_OK;

    call->child = calloc(1, sizeof *call->child);
    if (!call->child)
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory");
    if (runtime->open_comms + runtime->coming_comms++ >= CV_MAX_GROUPS)
        call->full = (int)parent->group->members[parent->rank];
    CV_TRY(cv_group_init_child(call->child, parent->group, error));
    if (!(call->scaffold = calloc(1, sizeof *call->scaffold)))
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory");
    return cv_group_init_child(call->scaffold, parent->group, error);
}
