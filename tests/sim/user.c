#include "sim/user.h"

#include <inttypes.h>
#include <stdlib.h>

#include "engine/message.h"
#include "engine/peer.h"
#include "reduce/reduce.h"
#include "sim/blocks.h"
#include "sim/outcome.h"
#include "sim/values.h"
#include "support/errands.h"

/* For the last words of formation to be heard. */
#define SETTLING_TIME (50 * CV_MILLISECOND)

typedef struct operation {
    cv_list node;
    sim_call *call;
    void *blocks[2];
    uint8_t *in, *out;
    covey_envelope envelope;
    union {
        cv_request request;
        cv_collective collective;
        cv_message message;
    };
} operation;

static const char *const call_names[] = {"a collective", "a send", "a receive"};

/* Often misaligned, and always ending where its block does. */
static uint8_t *allocate(sim_world *world, size_t bytes, void **block)
{
    if (bytes == 0)
        return NULL;
    size_t skew = sim_one_in(world, 2) ? sim_below(world, 8) : 0;
    *block = malloc(skew + bytes);
    return memset((uint8_t *)*block + skew, SIM_UNTOUCHED, bytes);
}

static void start_collective(sim_process *process, operation *made)
{
    const sim_call *call = made->call;
    size_t sent = call->signature.count * cv_dtype_size(call->signature.dtype), received = sent;
    if (sim_has_blocks(call)) {
        sent = sim_blocks_send_bytes(call);
        received = sim_blocks_recv_bytes(call);
    }
    made->in = allocate(process->world, sent, &made->blocks[0]);
    made->out = call->in_place ? made->in : allocate(process->world, received, &made->blocks[1]);
    if (sim_has_blocks(call))
        sim_blocks_fill(call, made->in, made->out);
    else
        sim_fill_input(call, made->in);
    made->collective = (cv_collective){.signature = call->signature,
                                       .send = cv_buffer_plain(made->in, sent),
                                       .recv = cv_buffer_plain(made->out, received),
                                       .in_place = call->in_place};
    cv_collective_start(&made->collective, process->runner);
}

static void start_message(sim_process *process, operation *made)
{
    const sim_call *call = made->call;
    cv_group *group = &process->job->world;
    made->out = allocate(process->world, call->bytes, &made->blocks[0]);
    cv_buffer buffer = cv_buffer_plain(made->out, call->bytes);
    if (call->kind == SIM_RECEIVE) {
        cv_message_receive(&made->message, group, buffer, call->peer, call->item->tag,
                           &made->envelope);
        return;
    }
    sim_fill_message(call->item, made->out, call->bytes);
    cv_message_send(&made->message, group, buffer, call->peer, call->item->tag);
    process->world->counters[SIM_NO_CREDIT] += made->message.transfer.state == CV_TRANSFER_WAITING;
}

static void collect(sim_process *process);

static void start(sim_process *process, sim_call *call)
{
    sim_note(process, "starts %s, item %" PRIu64, call_names[call->kind], call->item->id);
    call->started = true;
    call->ended = call->signature.refused;
    if (call->signature.refused) {
        cv_collective_refuse(process->runner, call->signature.kind);
    } else {
        /* Like a real request, it starts out as rubbish. */
        operation *made = memset(malloc(sizeof *made), SIM_UNTOUCHED, sizeof *made);
        made->call = call;
        made->blocks[0] = made->blocks[1] = made->in = NULL;
        cv_list_append(&process->pending, &made->node);
        (call->kind == SIM_COLLECTIVE ? start_collective : start_message)(process, made);
    }
    cv_engine_advance(&process->job->engine);
    collect(process);
}

static void discard(operation *made)
{
    cv_list_remove(&made->node);
    free(made->blocks[0]);
    free(made->blocks[1]);
    free(made);
}

/* Judges the requests that have ended and frees them at once, with their buffers, so that the
 * sanitizer sees any later touch. */
static void collect(sim_process *process)
{
    sim_world *world = process->world;
    const cv_engine *engine = &process->job->engine;
    uint64_t news = engine->signals - process->signals_seen;
    if (news == 0)
        return;
    process->signals_seen = engine->signals;
    CV_LIST_EACH (node, &process->pending) {
        operation *made = CV_CONTAINER(node, operation, node);
        if (!made->request.done)
            continue;
        sim_judge_call(process, made->call, &made->request.error, made->in, made->out,
                       &made->envelope);
        discard(made);
        if (--news == 0) /* each end is a signal */
            break;
    }
    sim_stir(world, world->now);
    if (process->act_at == CV_NEVER)
        process->act_at = world->now + sim_up_to(world, process->sluggishness);
}

void sim_user_abandon(sim_process *process)
{
    cv_error why;
    cv_error_set(&why, COVEY_ERR_ABORTED, COVEY_NO_PEER, "the process ended");
    cv_requests_abort(&process->job->engine, &why);
    CV_LIST_EACH (node, &process->pending)
        discard(CV_CONTAINER(node, operation, node));
}

void sim_user_leave(sim_process *process)
{
    sim_note(process, "leaves");
    process->life = SIM_LEAVING;
    process->act_at = CV_NEVER;
    process->asleep = process->drowsy = false;
    cv_job_leave(process->job);
    process->world->player->collect(process);
    sim_stir(process->world, process->world->now);
}

static bool all_formed(const sim_world *world)
{
    for (int rank = 0; rank < world->size; rank++) {
        if (world->processes[rank].life < SIM_WORKING)
            return false;
    }
    return true;
}

static void retry(sim_process *process)
{
    sim_call *call = process->retry;
    process->world->counters[call->kind == SIM_SEND ? SIM_RETRIED_SENDS : SIM_RETRIED_RECEIVES]++;
    process->retry = NULL;
    call->retried = 0;
    call->undelivered = false;
    process->act_at = process->world->now;
    start(process, call);
}

/* Returns whether it is over. */
static bool perform(sim_process *process, const sim_action *action)
{
    sim_world *world = process->world;
    switch (action->kind) {
    case SIM_START:
        sim_stir(world, world->now);
        start(process, action->call);
        return true;
    case SIM_WAIT:
        return action->call->ended;
    case SIM_WAIT_FOR_ALL:
        return cv_list_empty(&process->pending);
    case SIM_PAUSE:
        sim_stir(world, world->now + action->amount);
        process->act_at = world->now + action->amount;
        return true;
    case SIM_LINGER:
        process->act_at = world->now + action->amount;
        return true;
    case SIM_SETTLE:
        process->act_at = world->now + SETTLING_TIME;
        return all_formed(world);
    case SIM_LIGHT_FUSE:
        process->fault.fuse = (unsigned)action->amount;
        return true;
    case SIM_STRIKE:
        sim_process_strike(process);
        return true;
    }
    return true;
}

static void end_formation(sim_process *process)
{
    sim_world *world = process->world;
    cv_error error = process->job->formation.request.error;
    sim_judge_formation(process, &error);
    if (error.status != COVEY_OK) {
        process->gave_up = true;
        sim_process_exit(process);
        return;
    }
    if (cv_runner_create(&process->job->world, &process->runner, &error) != COVEY_OK)
        sim_fail(world, "%s", error.text);
    world->counters[SIM_BOARDS] += process->job->world.board != NULL;
    process->life = SIM_WORKING;
    process->act_at = world->now;
}

static void act(sim_process *process)
{
    sim_world *world = process->world;
    process->act_at = CV_NEVER;
    process->restless = 0;
    if (process->life == SIM_UNBORN) {
        sim_stir(world, world->now);
        sim_process_start(process);
    } else if (process->life == SIM_FORMING) {
        if (process->job->formation.request.done)
            end_formation(process);
    } else if (process->life == SIM_LEAVING) {
        if (process->job->leave.done) {
            sim_judge_leave(process, &process->job->leave.error);
            sim_process_exit(process);
        }
    } else if (process->retry) {
        retry(process);
    } else if (process->next_action == process->action_count) {
        sim_user_leave(process);
    } else if (perform(process, &process->actions[process->next_action])) {
        process->next_action++;
        if (process->act_at == CV_NEVER)
            process->act_at = world->now + sim_up_to(world, process->sluggishness) - 1;
    }
}

static const char *awaited_by(const sim_process *process)
{
    if (process->life == SIM_FORMING)
        return "formation";
    if (process->life == SIM_LEAVING)
        return "its leave";
    if (cv_list_empty(&process->pending))
        return NULL;
    return call_names[CV_CONTAINER(process->pending.next, operation, node)->call->kind];
}

/* A verdict is never taken back, so a rank's last state shows all that it has passed. */
static void check_verdicts(const sim_process *process)
{
    sim_world *world = process->world;
    const cv_engine *engine = &process->job->engine;
    if (world->culprit_is_lost && process->rank == world->culprit)
        return;
    if (engine->fatal.status != COVEY_OK && !world->may_not_form)
        sim_fail(world, "rank %d was ended: %s", process->rank, engine->fatal.text);
    CV_LIST_EACH (node, &engine->peers) {
        const cv_peer *peer = CV_CONTAINER(node, cv_peer, node);
        int rank = (int)peer->card->member.index;
        if (peer->state != CV_PEER_LOST)
            continue;
        world->counters[SIM_VERDICTS]++;
        if (!(world->culprit_is_lost && rank == world->culprit) && !world->processes[rank].gave_up)
            sim_fail(world, "rank %d holds a wrong verdict: %s", process->rank, peer->fate.text);
    }
}

static void abandon(sim_process *process)
{
    check_verdicts(process);
    sim_user_abandon(process);
}

static void check_for_hang(sim_world *world, cv_time next)
{
    if (next - cv_min(next, world->stirred_at) <= world->patience)
        return;
    for (int rank = 0; rank < world->size; rank++) {
        const sim_process *process = &world->processes[rank];
        const char *what = awaited_by(process);
        if (what && process->frozen_until <= world->now)
            sim_fail(world, "rank %d hangs in %s: nothing has stirred since %.6f", rank, what,
                     cv_seconds(world->stirred_at));
    }
}

const sim_player sim_script_player = {.act = act,
                                      .collect = collect,
                                      .abandon = abandon,
                                      .check_time = check_for_hang,
                                      .finish = sim_check_deliveries};
