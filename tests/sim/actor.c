/* One rank of a saga. It makes the calls that src/api makes, but does without later boards. */
#include <inttypes.h>
#include <stdlib.h>

#include "engine/message.h"
#include "member/meeting.h"
#include "member/news.h"
#include "sim/saga.h"
#include "sim/user.h"
#include "support/errands.h"

#define MOST_ELEMENTS 24

typedef struct comm {
    cv_group *group;
    cv_runner *runner;
    uint64_t step;
} comm;

typedef void sequel(sim_actor *actor, const cv_error *result);

/* Freed as soon as it has been judged, so that the sanitizer sees any later touch. */
typedef struct operation {
    union {
        cv_collective collective;
        cv_message message;
        cv_attendance attendance;
    };
    cv_request *request;
    sequel *then;
    comm *on;
    int ends, excluded;
    uint64_t values[MOST_ELEMENTS];
} operation;

struct sim_actor {
    sim_process *process;
    comm world, child;
    operation *call;
};

static sequel after_sum, after_poll, after_change, after_agree, after_send, after_receive,
    after_split;

static uint64_t id_of(const cv_group *group, int rank)
{
    return cv_group_card(group, rank)->member.incarnation;
}

/* The same on every rank of the communicator. */
static uint64_t lot_of(const comm *on)
{
    return cv_hash_word(on->group->id, on->step);
}

static uint64_t value_of(const comm *on, int rank, size_t position)
{
    return cv_hash_word(lot_of(on) + position, cv_group_card(on->group, rank)->nonce);
}

static void close_comm(sim_actor *actor, comm *gone)
{
    cv_job *job = actor->process->job;
    if (gone->group)
        cv_job_close_group(job, gone->group);
    cv_runner_destroy(gone->runner);
    if (gone->group)
        cv_group_destroy(gone->group);
    if (gone->group != &job->world)
        free(gone->group);
    *gone = (comm){0};
}

/* ---- Starting calls -------------------------------------------------------------------------- */

static void count_end(cv_request *request)
{
    ((operation *)request->observer_context)->ends++;
}

static operation *prepare(sim_actor *actor, comm *on, sequel *then)
{
    operation *call = actor->call = calloc(1, sizeof *call);
    call->on = on;
    call->then = then;
    return call;
}

static void launch(sim_actor *actor, cv_request *request)
{
    operation *call = actor->call;
    call->request = request;
    call->ends = request->done;
    request->observer = count_end;
    request->observer_context = call;
    cv_engine_advance(request->engine);
}

/* Element 0 is `vote`. */
static void start_sum(sim_actor *actor, comm *on, uint64_t vote, sequel *then)
{
    operation *call = prepare(actor, on, then);
    size_t count = 1 + lot_of(on) % MOST_ELEMENTS;
    for (size_t i = 0; i < count; i++)
        call->values[i] = i == 0 ? vote : value_of(on, on->group->rank, i);
    cv_buffer buffer = cv_buffer_plain(call->values, count * sizeof(uint64_t));
    call->collective = (cv_collective){
        .signature = {.kind = CV_ALLREDUCE, .count = count, .dtype = COVEY_U64, .op = COVEY_SUM},
        .send = buffer,
        .recv = buffer,
        .in_place = true};
    cv_collective_start(&call->collective, on->runner);
    launch(actor, &call->collective.request);
}

static void start_meeting(sim_actor *actor, comm *on, cv_agenda agenda, int excluded)
{
    static const char *const names[] = {"", "recover", "resize", "agree"};
    sim_note(actor->process, "starts %s on %" PRIx64, names[agenda], on->group->id);
    sim_saga_tempt_fate(actor->process->world, true);
    operation *call = prepare(actor, on, agenda == CV_AGENDA_AGREE ? after_agree : after_change);
    call->excluded = excluded;
    call->attendance = (cv_attendance){.name = names[agenda],
                                       .agenda = agenda,
                                       .flags = ~((uint64_t)1 << id_of(on->group, on->group->rank)),
                                       .excluded = &call->excluded,
                                       .excluded_count = excluded != COVEY_NO_PEER};
    cv_meeting_attend(&call->attendance, on->group);
    launch(actor, &call->attendance.request);
}

static void start_message(sim_actor *actor, bool sending)
{
    comm *on = &actor->world;
    cv_group *group = on->group;
    operation *call = prepare(actor, on, sending ? after_send : after_receive);
    cv_buffer buffer = cv_buffer_plain(call->values, sizeof(uint64_t));
    call->values[0] = sending ? value_of(on, group->rank, 0) : 0;
    if (sending)
        cv_message_send(&call->message, group, buffer, (group->rank + 1) % group->size, 1);
    else
        cv_message_receive(&call->message, group, buffer,
                           (group->rank + group->size - 1) % group->size, 1, NULL);
    launch(actor, &call->message.request);
}

static void give_up(sim_actor *actor, const cv_error *why)
{
    sim_note(actor->process, "gives up: %s", why->text);
    sim_user_leave(actor->process);
}

/* By the parity of the ids. The sum ends on no rank before every rank has listed its half. */
static void start_split(sim_actor *actor)
{
    const cv_group *world = actor->world.group;
    uint64_t color = id_of(world, world->rank) % 2;
    cv_group *child = calloc(1, sizeof *child);
    cv_error error;
    if (cv_group_init_child(child, world, &error) != COVEY_OK) {
        free(child);
        give_up(actor, &error);
        return;
    }
    for (int rank = 0; rank < world->size; rank++) {
        if (id_of(world, rank) % 2 == color)
            cv_group_add(child, world->members[rank]);
    }
    child->provisional = false;
    child->title = lot_of(&actor->world) + color;
    cv_group_list(child, child->title);
    actor->child.group = child;
    start_sum(actor, &actor->world, 0, after_split);
}

static void take_step(sim_actor *actor)
{
    sim_world *world = actor->process->world;
    comm *on = &actor->world;
    const cv_job *job = actor->process->job;
    sim_saga_tempt_fate(world, false);
    unsigned choice = on->step++ == 0 ? 0 : (unsigned)(lot_of(on) >> 32) % 64;
    if (on->group->aborted)
        start_meeting(actor, on, CV_AGENDA_RECOVER, COVEY_NO_PEER);
    else if (choice < 20)
        start_sum(actor, on, world->now >= sim_saga_end(world), after_sum);
    else if (choice < 44)
        start_sum(actor, on, job->wants_to_leave || job->door.count > 0, after_poll);
    else if (choice < 52)
        start_meeting(actor, on, CV_AGENDA_AGREE, COVEY_NO_PEER);
    else if (choice < 56)
        start_message(actor, true);
    else if (choice < 63 || on->group->size <= world->settings.min_size + 1)
        start_split(actor);
    else
        start_meeting(actor, on, CV_AGENDA_RECOVER, (int)(lot_of(on) % (uint64_t)on->group->size));
}

/* ---- What follows each ----------------------------------------------------------------------- */

/* Now and then for longer than it takes to be called dead. */
static void rest(sim_actor *actor)
{
    sim_world *world = actor->process->world;
    cv_time dead_after = world->settings.dead_after, longest = dead_after / 2;
    close_comm(actor, &actor->child);
    if (sim_one_in(world, 800))
        longest = 3 * dead_after;
    else if (world->now < world->saga->calm_at && actor->world.step % 4 != 0)
        longest = 10 * CV_MICROSECOND;
    actor->process->act_at = world->now + sim_below(world, longest);
}

/* Returns whether the call has succeeded. Otherwise it has seen to what comes next. */
static bool went_well(sim_actor *actor, comm *on, const cv_error *result)
{
    sim_process *process = actor->process;
    sim_world *world = process->world;
    const cv_error *fatal = &process->job->engine.fatal;
    if (result->status == COVEY_OK)
        return true;
    world->counters[SIM_FAILED_CALLS]++;
    if (result->status == COVEY_ERR_EVICTED && !world->saga->may_evict &&
        world->settings.topology.shape == CV_SHAPE_MESH)
        sim_fail(world, "rank %d had no fault, yet: %s", process->rank, result->text);
    if (result->status == COVEY_ERR_MISMATCH || result->status == COVEY_ERR_ARGUMENT ||
        result->status == COVEY_ERR_TIMEOUT ||
        (!world->saga->troubled && result->status == COVEY_ERR_NO_QUORUM))
        sim_fail(world, "rank %d: %s", process->rank, result->text);
    sim_ledger_check_failure(process, actor->world.group->id, result);

    if (fatal->status != COVEY_OK) {
        world->counters[fatal->status == COVEY_ERR_EVICTED ? SIM_EVICTIONS : SIM_STARVED]++;
        give_up(actor, fatal);
    } else if (result->status == COVEY_LEFT && on == &actor->world) {
        world->counters[SIM_DISMISSALS]++;
        give_up(actor, result);
    } else if (result->status == COVEY_ERR_NO_QUORUM &&
               world->now > sim_saga_end(world) + 4 * world->settings.dead_after) {
        sim_ledger_check_stranded(process, result);
        give_up(actor, result);
    } else if (on == &actor->child && (on->step > 0 || result->status == COVEY_LEFT)) {
        rest(actor);
    } else {
        world->counters[SIM_NO_QUORUMS] += result->status == COVEY_ERR_NO_QUORUM;
        on->step += on == &actor->child;
        if (on == &actor->world)
            close_comm(actor, &actor->child);
        start_meeting(actor, on, CV_AGENDA_RECOVER, COVEY_NO_PEER);
    }
    return false;
}

/* Returns whether it has succeeded, and then gives the sum of the votes. */
static bool judge_sum(sim_actor *actor, const cv_error *result, uint64_t *votes)
{
    const operation *call = actor->call;
    comm *on = call->on;
    if (!went_well(actor, on, result))
        return false;
    for (size_t i = 1; i < call->collective.signature.count; i++) {
        uint64_t sum = 0;
        for (int rank = 0; rank < on->group->size; rank++)
            sum += value_of(on, rank, i);
        if (call->values[i] != sum)
            sim_fail(actor->process->world, "rank %d has a wrong sum", actor->process->rank);
    }
    *votes = call->values[0];
    sim_ledger_enter(actor->process, "a sum", lot_of(on), *votes);
    return true;
}

static void after_sum(sim_actor *actor, const cv_error *result)
{
    sim_process *process = actor->process;
    uint64_t votes;
    bool on_child = actor->call->on == &actor->child;
    if (!judge_sum(actor, result, &votes))
        return;
    if (on_child && actor->child.step == 0) {
        bool agrees = lot_of(&actor->child) % 2 == 0;
        actor->child.step++;
        start_meeting(actor, &actor->child, agrees ? CV_AGENDA_AGREE : CV_AGENDA_RECOVER,
                      COVEY_NO_PEER);
    } else if (votes == 0) {
        rest(actor);
    } else {
        process->world->saga->finished |= (uint64_t)1 << process->rank;
        process->world->counters[SIM_FINISHERS]++;
        sim_user_leave(process);
    }
}

static void after_poll(sim_actor *actor, const cv_error *result)
{
    uint64_t votes;
    if (!judge_sum(actor, result, &votes))
        return;
    if (votes > 0)
        start_meeting(actor, &actor->world, CV_AGENDA_RESIZE, COVEY_NO_PEER);
    else
        rest(actor);
}

static bool open_comm(sim_actor *actor, comm *opened, cv_group *group)
{
    cv_error error;
    *opened = (comm){.group = group};
    group->unshared = group != &actor->process->job->world;
    uint64_t ranks = 0;
    for (int rank = 0; rank < group->size; rank++)
        ranks = cv_hash_word(ranks, cv_group_card(group, rank)->nonce);
    sim_ledger_enter(actor->process, "the ranks of a communicator", group->id, ranks);
    if (opened == &actor->world)
        sim_ledger_note_world(actor->process, group->id);
    if (cv_runner_create(group, &opened->runner, &error) == COVEY_OK)
        return true;
    give_up(actor, &error);
    return false;
}

static void after_split(sim_actor *actor, const cv_error *result)
{
    uint64_t votes;
    if (!judge_sum(actor, result, &votes))
        return;
    cv_job_open_group(actor->child.group);
    if (!open_comm(actor, &actor->child, actor->child.group))
        return;
    if (actor->child.group->aborted)
        rest(actor);
    else
        start_sum(actor, &actor->child, 0, after_sum);
}

static void check_successor(const sim_actor *actor, const cv_group *old, const cv_group *next)
{
    const sim_process *process = actor->process;
    const cv_settings *settings = &process->world->settings;
    int last = -1;
    for (int rank = 0; rank < next->size; rank++) {
        int before = cv_group_rank_of(old, next->members[rank]);
        if (before != COVEY_NO_PEER && before < last)
            sim_fail(process->world, "rank %d has the ranks in another order", process->rank);
        last = before == COVEY_NO_PEER ? last : before;
    }
    if (next->members[next->rank] != old->members[old->rank] ||
        (old->title == 0 && (next->size < settings->min_size || next->size > settings->max_size)))
        sim_fail(process->world, "rank %d has a wrong communicator", process->rank);
}

static void after_change(sim_actor *actor, const cv_error *result)
{
    sim_process *process = actor->process;
    const cv_attendance *call = &actor->call->attendance;
    comm *on = actor->call->on;
    if (!went_well(actor, on, result))
        return;
    if (call->successor) {
        cv_job_discard_group(process->job, call->scaffold);
        check_successor(actor, on->group, call->successor);
        process->world->counters[on == &actor->child                 ? SIM_CHILD_RECOVERIES
                                 : call->agenda == CV_AGENDA_RECOVER ? SIM_RECOVERIES
                                                                     : SIM_RESIZES]++;
        close_comm(actor, on);
        if (!open_comm(actor, on, call->successor))
            return;
    }
    if (on == &actor->child && !on->group->aborted) {
        on->step = 1;
        start_sum(actor, on, 0, after_sum);
    } else {
        rest(actor);
    }
}

static void after_agree(sim_actor *actor, const cv_error *result)
{
    sim_process *process = actor->process;
    comm *on = actor->call->on;
    uint64_t flags = actor->call->attendance.flags, all = UINT64_MAX;
    if (!went_well(actor, on, result))
        return;
    for (int rank = 0; rank < on->group->size; rank++)
        all &= ~((uint64_t)1 << id_of(on->group, rank));
    if ((flags & all) != all || (flags >> id_of(on->group, on->group->rank) & 1))
        sim_fail(process->world, "rank %d has agreed on wrong flags", process->rank);
    process->world->counters[flags == all ? SIM_AGREEMENTS : SIM_SHORT_AGREEMENTS]++;
    sim_ledger_enter(process, "an agreement", lot_of(on), flags);
    rest(actor);
}

static void after_send(sim_actor *actor, const cv_error *result)
{
    const cv_group *group = actor->world.group;
    if (went_well(actor, &actor->world, group->aborted ? &group->abort_cause : result))
        start_message(actor, false);
}

static void after_receive(sim_actor *actor, const cv_error *result)
{
    const comm *on = &actor->world;
    uint64_t got = actor->call->values[0];
    if (!went_well(actor, &actor->world, result))
        return;
    if (got != value_of(on, (on->group->rank + on->group->size - 1) % on->group->size, 0))
        sim_fail(actor->process->world, "rank %d got a wrong message", actor->process->rank);
    rest(actor);
}

/* ---- The player ------------------------------------------------------------------------------ */

static void begin(sim_actor *actor)
{
    sim_process *process = actor->process;
    sim_world *world = process->world;
    cv_job *job = process->job;
    const cv_error *error = &job->formation.request.error;
    if (error->status != COVEY_OK) {
        sim_note(process, "formation ends: %s", error->text);
        if (!world->saga->troubled && process->rank < world->founders)
            sim_fail(world, "rank %d did not form: %s", process->rank, error->text);
        world->counters[SIM_FAILED_FORMATIONS]++;
        sim_process_exit(process);
        return;
    }
    cv_group *group = job->joined ? job->arrival : &job->world;
    cv_job_discard_group(job, job->scaffold);
    job->arrival = job->scaffold = NULL;
    world->counters[SIM_JOINS] += job->joined;
    process->life = SIM_WORKING;
    if (open_comm(actor, &actor->world, group))
        rest(actor);
}

static void finish_call(sim_actor *actor)
{
    operation *call = actor->call;
    const cv_error *result = &call->request->error;
    if (call->ends != 1)
        sim_fail(actor->process->world, "a request has ended %d times", call->ends);
    sim_note(actor->process, "call ends: %s", result->status == COVEY_OK ? "ok" : result->text);
    call->request->done = false; /* so that an exit in the sequel leaves its groups alone */
    call->then(actor, result);
    if (actor->call == call)
        actor->call = NULL;
    free(call);
}

static void collect(sim_process *process)
{
    const sim_actor *actor = process->world->saga->actors[process->rank];
    const cv_job *job = process->job;
    bool due = process->life == SIM_FORMING   ? job->formation.request.done
               : process->life == SIM_LEAVING ? job->leave.done
                                              : actor->call && actor->call->request->done;
    if (due && process->act_at == CV_NEVER)
        process->act_at = process->world->now + sim_up_to(process->world, process->sluggishness);
}

static void act(sim_process *process)
{
    sim_actor **slot = &process->world->saga->actors[process->rank], *actor = *slot;
    process->act_at = CV_NEVER;
    process->restless = 0;
    if (process->life == SIM_UNBORN) {
        *slot = calloc(1, sizeof **slot);
        (*slot)->process = process;
        sim_saga_tempt_fate(process->world, false);
        sim_process_start(process);
    } else if (process->life == SIM_FORMING) {
        begin(actor);
    } else if (process->life == SIM_LEAVING) {
        sim_process_exit(process);
    } else if (actor->call) {
        finish_call(actor);
    } else {
        take_step(actor);
    }
    if (process->job)
        collect(process);
}

static void abandon(sim_process *process)
{
    sim_actor *actor = process->world->saga->actors[process->rank];
    operation *call = actor->call;
    sim_user_abandon(process);
    if (call && call->then == after_change && call->request->done) {
        cv_job_discard_group(process->job, call->attendance.scaffold);
        cv_job_discard_group(process->job, call->attendance.successor);
    }
    free(call);
    close_comm(actor, &actor->child);
    close_comm(actor, &actor->world);
    free(actor);
    if (process->job->engine.request_count != 0)
        sim_fail(process->world, "rank %d is left with a request", process->rank);
}

static void check_time(sim_world *world, cv_time next)
{
    cv_time limit = sim_saga_end(world) + 3 * world->settings.timeout;
    for (int rank = 0; next > limit && rank < world->size; rank++) {
        const sim_process *process = &world->processes[rank];
        if (process->job && process->frozen_until != CV_NEVER)
            sim_fail(world, "rank %d hangs", rank);
    }
}

static void finish(sim_world *world)
{
    free(world->saga->ledger);
    free(world->saga);
}

/* A fault that is still pending when the calm comes is called off. */
static bool allows_fault(const sim_process *process)
{
    const sim_world *world = process->world;
    return world->now < world->saga->calm_at &&
           (process->fault.kind != SIM_LEAVE || process->life == SIM_WORKING);
}

const sim_player sim_saga_player = {.act = act,
                                    .collect = collect,
                                    .abandon = abandon,
                                    .check_time = check_time,
                                    .finish = finish,
                                    .allows_fault = allows_fault};
