#include "coll/runner.h"

#include <stdio.h>
#include <stdlib.h>

#include "coll/device_call.h"
#include "engine/cables.h"
#include "engine/history.h"

#define FIRST_WARNING (30 * CV_SECOND)

struct cv_runner {
    cv_group *group;
    cv_task task; /* listed while the queue is not empty */
    cv_list queue;
    uint64_t sequence; /* the last one given out */
    cv_collective *running;
    cv_time warn_after;
    bool failed_before;
    cv_pipeline pipeline;
};

static inline int describe(const cv_request *request, cv_operation *operation)
{
    const cv_collective *call = CV_CONTAINER(request, cv_collective, request);
    const cv_group *group = request->group;
    operation->group = group->title;
    cv_operation_set_collective(operation, &call->signature);
    bool awaits = call->runner->running == call && group->awaited >= 0;
    return awaits ? cv_group_world_rank(group, group->awaited) : COVEY_NO_PEER;
}

static void end(cv_collective *call)
{
    cv_runner *runner = call->runner;
    if (runner->running == call)
        runner->running = NULL;
    cv_list_remove(&call->node);
    if (cv_list_empty(&runner->queue))
        cv_list_remove(&runner->task.node);
    if (call->data)
        free(call->data);
    cv_journal *journal = &call->request.engine->journal;
    describe(&call->request, cv_journal_next(journal));
    cv_history_close(&call->request, &journal->collectives,
                     cv_max(call->send.bytes, call->recv.bytes));
    cv_request_end(&call->request);
    if (call->signature.refused)
        free(call);
}

static void end_with(cv_collective *call, const cv_error *cause, bool cause_names_call)
{
    if (call->runner->running == call)
        cv_pipeline_cancel(&call->runner->pipeline);
    if (call->device)
        cv_device_call_end(call->device);
    if (cause_names_call)
        call->request.error = *cause;
    else
        cv_error_set(&call->request.error, cause->status, cause->rank, "%s failed: %s",
                     cv_signature_name(&call->signature).text, cause->text);
    end(call);
}

static void end_broken(cv_collective *call)
{
    cv_runner *runner = call->runner;
    cv_group *group = runner->group;
    if (!runner->failed_before)
        cv_group_spread_break(group);
    runner->failed_before = true;

    covey_status status = group->cause.status;
    bool named = status == COVEY_ERR_MISMATCH || status == COVEY_ERR_TIMEOUT;
    end_with(call, &group->cause, named && call->signature.sequence == group->broken_from);
}

static void begin(cv_runner *runner, cv_collective *call)
{
    cv_group *group = runner->group;
    runner->running = call;
    cv_pipeline_start(&runner->pipeline, call);
    group->started = call->signature;
    group->history = cv_signature_hash(group->history, &call->signature);
    group->awaited = group->laggard.rank = group->leaver.rank = COVEY_NO_PEER;
    cv_engine_tick_soon(group->engine);
}

/* A rank that only sends can finish a call that does not match, and need never hear of it. */
static void check_leaver(cv_runner *runner)
{
    cv_group *group = runner->group;
    const cv_signature *mine = &group->started, *theirs = &group->leaver.finished;
    int rank = group->leaver.rank;
    group->leaver.rank = COVEY_NO_PEER;
    if (!cv_pipeline_needs(&runner->pipeline, rank))
        return;

    int me = cv_group_world_rank(group, group->rank), them = cv_group_world_rank(group, rank);
    cv_error mismatch;
    if (theirs->sequence == mine->sequence && !cv_signature_equal(mine, theirs))
        cv_signature_mismatch(mine, me, theirs, them, &mismatch);
    else
        cv_error_set(&mismatch, COVEY_ERR_MISMATCH, them,
                     "%s mismatch: rank %d has gone on without the part that rank %d waits for, so "
                     "they differ in this collective or an earlier one",
                     cv_signature_name(mine).text, them, me);
    cv_group_break(group, mine->sequence, &mismatch);
}

static bool advance(cv_task *task)
{
    cv_runner *runner = CV_CONTAINER(task, cv_runner, task);
    cv_group *group = runner->group;
    cv_collective *call = CV_CONTAINER(runner->queue.next, cv_collective, node);
    if (!runner->running) {
        if (CV_UNLIKELY(call->signature.sequence >= group->broken_from)) {
            end_broken(call);
            return true;
        }
        begin(runner, call);
    }
    if (group->board && CV_UNLIKELY(group->board->asleep))
        cv_board_wake(group->board);

    /* Even if it is broken: a rank that exits right after its part has left all that is needed. */
    bool moved = cv_pipeline_advance(&runner->pipeline);
    if (cv_pipeline_finished(&runner->pipeline)) {
        group->finished = call->signature;
        end(call);
        return true;
    }
    if (CV_UNLIKELY(group->leaver.rank != COVEY_NO_PEER) && !moved)
        check_leaver(runner);
    if (CV_UNLIKELY(call->signature.sequence >= group->broken_from)) {
        end_broken(call);
        return true;
    }
    if (moved)
        call->request.waiting_since = 0;
    return moved;
}

static bool prepare_sleep(cv_task *task)
{
    cv_runner *runner = CV_CONTAINER(task, cv_runner, task);
    return runner->running && runner->running->signature.sequence < runner->group->broken_from &&
           cv_pipeline_prepare_sleep(&runner->pipeline);
}

/* Names the rank at the end of the chain of waits, as far as heartbeats have shown it. */
static void describe_lateness(const cv_collective *call, const cv_peer *awaited, cv_error *late)
{
    const cv_group *group = call->runner->group;
    const cv_laggard *laggard = &group->laggard;
    int rank = laggard->rank == COVEY_NO_PEER ? group->awaited : laggard->rank;

    char health[64], progress[80] = "";
    if (rank == group->awaited)
        cv_peer_describe_health(awaited, health, sizeof health);
    else
        snprintf(health, sizeof health, "which holds up rank %d",
                 cv_group_world_rank(group, group->awaited));
    if (laggard->rank != COVEY_NO_PEER && laggard->finished.sequence == 0)
        snprintf(progress, sizeof progress, " and has finished no collective");
    else if (laggard->rank != COVEY_NO_PEER)
        snprintf(progress, sizeof progress, " and last finished %s",
                 cv_signature_name(&laggard->finished).text);

    cv_error_set(late, COVEY_ERR_TIMEOUT, cv_group_world_rank(group, rank),
                 "%s has waited %.3g s for %s, %s%s", cv_signature_name(&call->signature).text,
                 cv_request_seconds_waited(&call->request),
                 cv_card_name(cv_group_card(group, rank)).text, health, progress);
    cv_cables_name_to(group->engine, cv_group_card(group, rank), late);
}

static void keep_waiting(cv_collective *call, cv_peer *awaited, bool overdue)
{
    cv_runner *runner = call->runner;
    cv_request *request = &call->request;
    cv_peer_await(awaited, request->waiting_since);
    bool warning_due = request->limit > 0 &&
                       cv_engine_due(request->engine, request->waiting_since + runner->warn_after);
    if (!overdue && !warning_due)
        return;

    cv_error late;
    describe_lateness(call, awaited, &late);
    if (overdue) {
        cv_group_break(runner->group, call->signature.sequence, &late);
        return;
    }
    cv_warn(request->engine->log, "%s", late.text);
    runner->warn_after *= 2;
    cv_engine_tick_at(request->engine, request->waiting_since + runner->warn_after);
}

static void blame_device(cv_collective *call)
{
    cv_group *group = call->runner->group;
    cv_error late;
    cv_error_set(&late, COVEY_ERR_TIMEOUT, cv_group_world_rank(group, group->rank),
                 "%s has waited %.3g s on %s for %s", cv_signature_name(&call->signature).text,
                 cv_request_seconds_waited(&call->request),
                 cv_card_name(cv_group_card(group, group->rank)).text,
                 cv_device_call_awaits(call->device));
    cv_group_break(group, call->signature.sequence, &late);
}

static void on_tick(cv_request *request)
{
    cv_collective *call = CV_CONTAINER(request, cv_collective, request);
    cv_runner *runner = call->runner;
    cv_group *group = runner->group;
    if (runner->running != call)
        return;
    if (cv_pipeline_tick(&runner->pipeline))
        request->waiting_since = 0;
    if (request->waiting_since == 0)
        runner->warn_after = FIRST_WARNING;
    bool overdue = cv_request_overdue(request);

    int rank = cv_pipeline_awaited(&runner->pipeline);
    if (rank != group->awaited)
        group->laggard.rank = COVEY_NO_PEER;
    group->awaited = rank;
    cv_peer *peer = rank < 0 ? NULL : cv_peer_get(group->engine, group->members[rank]);
    if (!peer && overdue && call->device)
        blame_device(call);
    else if (!peer)
        cv_engine_tick_soon(group->engine); /* it is about to move on, and may then wait again */
    else if (cv_peer_given_up(peer))
        cv_group_break(group, call->signature.sequence, &peer->fate);
    else
        keep_waiting(call, peer, overdue);
}

static void on_abort(cv_request *request, const cv_error *why)
{
    cv_collective *call = CV_CONTAINER(request, cv_collective, request);
    const cv_group *group = request->group;
    bool doomed = group->aborted && call->signature.sequence >= group->broken_from;
    end_with(call, doomed ? &group->cause : why, false);
}

static void on_cancel(cv_request *request, const cv_error *why)
{
    cv_collective *call = CV_CONTAINER(request, cv_collective, request);
    cv_group *group = call->runner->group;
    cv_error cause;
    cv_error_set(&cause, why->status, cv_group_world_rank(group, group->rank), "%s cancelled %s",
                 cv_card_name(cv_group_card(group, group->rank)).text,
                 cv_signature_name(&call->signature).text);
    cv_group_break(group, call->signature.sequence, &cause);
    cv_group_spread_break(group);
    end_with(call, &cause, true);
}

void cv_collective_start(cv_collective *call, cv_runner *runner)
{
    static const cv_request_ops ops = {
        .tick = on_tick, .abort = on_abort, .cancel = on_cancel, .describe = describe};
    cv_group *group = runner->group;
    cv_request_start(&call->request, group->engine, &ops, group->late_timeout);
    call->request.group = group;
    call->runner = runner;
    call->signature.sequence = ++runner->sequence;
    cv_list_append(&runner->queue, &call->node);
    cv_task_list(group->engine, &runner->task);
    cv_history_open(&call->request);
}

void cv_collective_forfeit(cv_runner *runner, const cv_error *why)
{
    cv_group *group = runner->group;
    if (group->engine->leaving)
        return;
    cv_error cause;
    cv_error_set(&cause, why->status, cv_group_world_rank(group, group->rank),
                 "%s could not start a collective: %s",
                 cv_card_name(cv_group_card(group, group->rank)).text, why->text);
    cv_group_break(group, ++runner->sequence, &cause);
    cv_group_spread_break(group);
}

void cv_collective_refuse(cv_runner *runner, cv_collective_kind kind)
{
    const cv_engine *engine = runner->group->engine;
    bool room = engine->request_count < CV_MAX_REQUESTS && !engine->leaving;
    cv_collective *call = room ? calloc(1, sizeof *call) : NULL;
    if (!call) {
        cv_error why;
        cv_error_set(&why, COVEY_ERR_RESOURCE, COVEY_NO_PEER, "it has no room for more requests");
        cv_collective_forfeit(runner, &why);
        return;
    }
    call->signature = (cv_signature){.kind = (uint8_t)kind, .refused = true};
    cv_collective_start(call, runner);
}

covey_status cv_runner_create(cv_group *group, cv_runner **created, cv_error *error)
{
    cv_runner *runner = calloc(1, sizeof *runner);
    if (!runner)
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory");
    runner->group = group;
    runner->task = (cv_task){.advance = advance, .prepare_sleep = prepare_sleep};
    cv_list_init(&runner->task.node);
    cv_list_init(&runner->queue);

    covey_status status = cv_pipeline_init(&runner->pipeline, group, error);
    if (status == COVEY_OK)
        *created = runner;
    else
        cv_runner_destroy(runner);
    return status;
}

bool cv_runner_may_use_fabric(const cv_runner *runner, const cv_signature *signature)
{
    return cv_fabric_may_serve(&runner->pipeline.site, signature);
}

void cv_runner_destroy(cv_runner *runner)
{
    if (runner)
        cv_pipeline_free(&runner->pipeline);
    free(runner);
}
