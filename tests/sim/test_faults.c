/* One rank, the culprit, fails or misbehaves. Every request still ends soon, in a result that is
 * exact or in an error that names that rank; and what does not involve it goes on working. */
#include <stdio.h>

#include "sim/seeds.h"

#define OK SIM_MAY(COVEY_OK)
#define LOST SIM_MAY(COVEY_ERR_PEER_LOST)

static int pick_rank(sim_world *world)
{
    return (int)sim_below(world, (uint64_t)world->size);
}

static void add_some_work(sim_program *program)
{
    sim_world *world = program->world;
    sim_program_add_mix(program, 1 + (int)sim_below(world, world->size > 9 ? 4 : 12));
}

/* Keeps the fault out of formation. */
static void begin_formed(sim_program *program)
{
    for (int rank = 0; rank < program->world->size; rank++)
        sim_program_add(program, rank, SIM_SETTLE, 0);
    program->place++;
}

/* It strikes between any two turns of the work so far, or at the latest after it has all begun. */
static void add_fault(sim_program *program, sim_fault_kind kind, cv_time duration)
{
    sim_world *world = program->world;
    world->culprit = pick_rank(world);
    world->processes[world->culprit].fault = (sim_fault){.kind = kind, .duration = duration};
    sim_program_add_anywhere(program, world->culprit, SIM_LIGHT_FUSE, sim_up_to(world, 200));
    sim_program_add_fence(program);
    sim_program_add(program, world->culprit, SIM_STRIKE, 0);
}

static void allow_in_item(sim_world *world, sim_item *item, unsigned others, unsigned culprit)
{
    for (sim_call *call = item->calls; call < item->calls + item->call_count; call++) {
        if (call->rank == world->culprit)
            call->allowed = culprit;
        else if (call->kind == SIM_COLLECTIVE || call->peer == world->culprit)
            call->allowed = others;
    }
}

/* For every call so far that involves the culprit. */
static void allow(sim_world *world, unsigned others, unsigned culprit)
{
    for (size_t i = 0; i < world->item_count; i++)
        allow_in_item(world, world->items[i], others, culprit);
}

/* ---- Deaths and freezes ---------------------------------------------------------------------- */

static void add_loss(sim_program *program, sim_fault_kind kind, cv_time duration, unsigned own)
{
    sim_world *world = program->world;
    begin_formed(program);
    add_some_work(program);
    add_fault(program, kind, duration);
    allow(world, OK | LOST, OK | own);
    allow_in_item(world, sim_program_add_barrier(program), LOST, OK | own);
    world->culprit_is_lost = kind != SIM_LEAVE;
    if (kind == SIM_FREEZE)
        world->patience += world->settings.dead_after;
}

static void write_crash(sim_program *program)
{
    add_loss(program, SIM_CRASH, 0, 0);
}

static void write_vanishing(sim_program *program)
{
    add_loss(program, SIM_FREEZE, CV_NEVER, 0);
}

static void write_early_leave(sim_program *program)
{
    add_loss(program, SIM_LEAVE, 0, SIM_MAY(COVEY_ERR_ABORTED));
}

static void write_brief_freeze(sim_program *program)
{
    sim_world *world = program->world;
    cv_time longest = world->settings.dead_after * 3 / 5;
    world->weather.lateness = 500 * CV_MILLISECOND;
    world->patience += longest;
    add_some_work(program);
    add_fault(program, SIM_FREEZE, longest / sim_up_to(world, 8));
    world->culprit = COVEY_NO_PEER;
    add_some_work(program);
}

/* The others are still there when it thaws, so it is told that it was evicted. */
static void write_long_freeze(sim_program *program)
{
    sim_world *world = program->world;
    cv_time duration = (2 + sim_below(world, 8)) * world->settings.dead_after;
    unsigned evicted = SIM_MAY(COVEY_ERR_EVICTED);
    /* The second of two has no majority without the first. */
    if (world->size == 2)
        world->settings.quorum = CV_QUORUM_ANY;
    add_loss(program, SIM_FREEZE, duration, evicted);
    allow_in_item(world, sim_program_add_barrier(program), LOST, evicted);
    sim_program_add_fence(program);
    for (int rank = 0; rank < world->size; rank++)
        sim_program_add(program, rank, SIM_LINGER, duration + world->patience);
}

/* ---- Formation ------------------------------------------------------------------------------- */

static void add_work_that_may_fail(sim_program *program)
{
    sim_world *world = program->world;
    sim_program_add_mix(program, 2);
    sim_program_add_barrier(program);
    for (size_t i = 0; i < world->item_count; i++) {
        for (int call = 0; call < world->items[i]->call_count; call++)
            world->items[i]->calls[call].allowed = OK | LOST;
    }
    world->may_not_form = true;
    world->patience += world->settings.timeout;
}

static void write_loss_in_formation(sim_program *program)
{
    sim_world *world = program->world;
    world->culprit = pick_rank(world);
    world->culprit_is_lost = true;
    world->processes[world->culprit].fault =
        (sim_fault){.kind = sim_one_in(world, 2) ? SIM_CRASH : SIM_FREEZE,
                    .duration = CV_NEVER,
                    .fuse = 1 + (unsigned)sim_below(world, 20 * (uint64_t)world->size)};
    sim_program_add(program, world->culprit, SIM_STRIKE, 0);
    add_work_that_may_fail(program);
}

/* Formation resumes on another connection. */
static void write_reset_at_seed(sim_program *program)
{
    program->world->weather.resets_seed = true;
    program->world->weather.doomed = 2;
    add_some_work(program);
}

static void write_freeze_in_formation(sim_program *program)
{
    sim_world *world = program->world;
    cv_time longest = world->settings.dead_after / 2;
    world->weather.lateness = 500 * CV_MILLISECOND;
    world->patience += longest;
    world->processes[pick_rank(world)].fault =
        (sim_fault){.kind = SIM_FREEZE,
                    .duration = longest / sim_up_to(world, 8),
                    .fuse = 1 + (unsigned)sim_below(world, 20 * (uint64_t)world->size)};
    add_some_work(program);
}

/* ---- Wrong calls ----------------------------------------------------------------------------- */

static void write_skipped_call(sim_program *program)
{
    sim_world *world = program->world;
    world->settings.late_timeout = 12 * CV_SECOND;
    world->patience += world->settings.late_timeout;
    world->culprit = pick_rank(world);
    add_some_work(program);
    sim_program_add_fence(program);
    /* It comes too late even to be spared by a collective that the others have given up. */
    sim_program_add(program, world->culprit, SIM_LINGER, 2 * world->patience);
    sim_item *skipped = sim_program_add_allreduce(program);
    unsigned late = SIM_MAY(COVEY_ERR_TIMEOUT);
    allow_in_item(world, skipped, late, late);
}

#define FIRST_WARNING_SECONDS 30
#define WARNINGS 3

static int warnings_heard[SIM_MAX_RANKS];

static void check_warning(void *context, covey_log_level level, const char *line)
{
    const sim_process *process = context;
    const sim_world *world = process->world;
    sim_note(process, "%s", line);
    if (level != COVEY_LOG_WARN || !strstr(line, " has waited "))
        return;

    int due = FIRST_WARNING_SECONDS << warnings_heard[process->rank]++;
    char wait[80];
    snprintf(wait, sizeof wait, "barrier #2 has waited %d s for rank %d (", due, world->culprit);
    if (!strstr(line, wait) || !strstr(line, "last finished allreduce #1"))
        sim_fail(world, "rank %d should warn \"%s...\", not: %s", process->rank, wait, line);
    /* The last rank to start its call has stirred the world. */
    double waited = cv_seconds(world->now - world->stirred_at);
    if (waited < due - 2 || waited > due + 2)
        sim_fail(world, "rank %d warns after %.3f s: %s", process->rank, waited, line);
}

static void act_and_listen(sim_process *process)
{
    sim_script_player.act(process);
    process->log.level = cv_max(process->log.level, COVEY_LOG_WARN);
    process->log.sink = check_warning;
}

static void count_warnings(sim_world *world)
{
    sim_script_player.finish(world);
    for (int rank = 0; rank < world->size; rank++) {
        if (warnings_heard[rank] != (rank == world->culprit ? 0 : WARNINGS))
            sim_fail(world, "rank %d has warned %d times", rank, warnings_heard[rank]);
    }
}

/* The culprit comes soon after the last warning, and then the call succeeds. */
static void write_late_call(sim_program *program)
{
    static sim_player listener;
    listener = sim_script_player;
    listener.act = act_and_listen;
    listener.finish = count_warnings;
    memset(warnings_heard, 0, sizeof warnings_heard);

    sim_world *world = program->world;
    cv_time lateness = ((FIRST_WARNING_SECONDS << (WARNINGS - 1)) + 5) * CV_SECOND;
    world->player = &listener;
    world->weather.lateness = 500 * CV_MILLISECOND;
    world->settings.late_timeout = 2 * lateness;
    world->patience += lateness;
    world->culprit = pick_rank(world);
    sim_program_add_allreduce(program);
    sim_program_add_fence(program);
    sim_program_add(program, world->culprit, SIM_LINGER, lateness);
    sim_program_add_barrier(program);
}

static void make_different(sim_world *world, cv_signature *signature)
{
    switch (sim_below(world, 6)) {
    case 0:
        signature->count++;
        break;
    case 1: /* enough for another algorithm, so that the two may exchange no frame */
        signature->count = signature->count > 8 ? 1 : 4 * world->settings.segment;
        break;
    case 2:
        signature->dtype = signature->dtype == COVEY_I32 ? COVEY_U32 : COVEY_I32;
        break;
    case 3:
        signature->op = signature->op == COVEY_MAX ? COVEY_MIN : COVEY_MAX;
        break;
    case 4:
        *signature = (cv_signature){.kind = CV_BARRIER};
        break;
    default:
        *signature = (cv_signature){.kind = CV_ALLREDUCE, .refused = true};
    }
}

static void write_mismatch(sim_program *program)
{
    sim_world *world = program->world;
    world->culprit = pick_rank(world);
    world->weather.lateness = 500 * CV_MILLISECOND;
    world->patience = 2 * CV_SECOND;
    add_some_work(program);
    size_t first = world->item_count;
    make_different(world, &sim_program_add_allreduce(program)->calls[world->culprit].signature);
    add_some_work(program);
    sim_program_add_barrier(program);
    for (size_t i = first; i < world->item_count; i++) {
        if (sim_is_collective(world->items[i]))
            allow_in_item(world, world->items[i], SIM_MAY(COVEY_ERR_MISMATCH),
                          SIM_MAY(COVEY_ERR_MISMATCH));
    }
}

/* A rank that only sends may get past it, and past later calls, but not past a barrier. */
static void write_quiet_mismatch(sim_program *program)
{
    sim_world *world = program->world;
    world->culprit = pick_rank(world);
    world->weather.lateness = 500 * CV_MILLISECOND;
    world->patience = 2 * CV_SECOND;
    add_some_work(program);
    size_t first = world->item_count;
    cv_signature *odd = &sim_program_add_blocks(program)->calls[world->culprit].signature;
    if (sim_one_in(world, 3)) {
        odd->count += sim_up_to(world, world->settings.segment);
    } else if (sim_one_in(world, 2) && odd->kind >= CV_GATHER) {
        odd->root = (odd->root + 1) % (uint32_t)world->size;
    } else {
        odd->kind = odd->kind == CV_BROADCAST ? CV_REDUCE : CV_BROADCAST;
        odd->root = (uint32_t)pick_rank(world);
    }
    for (uint64_t left = sim_below(world, 4); left > 0; left--)
        sim_program_add_blocks(program);
    unsigned mismatch = SIM_MAY(COVEY_ERR_MISMATCH);
    for (size_t i = first; i < world->item_count; i++)
        allow_in_item(world, world->items[i], OK | mismatch, OK | mismatch);
    allow_in_item(world, sim_program_add_barrier(program), mismatch, mismatch);
    /* One that left at once could be missed before the news of the mismatch had come. */
    sim_program_add_fence(program);
    for (int rank = 0; rank < world->size; rank++)
        sim_program_add(program, rank, SIM_LINGER, 2 * world->patience);
}

static void write_common_refusal(sim_program *program)
{
    add_some_work(program);
    sim_item *item = sim_program_add_barrier(program);
    for (int rank = 0; rank < item->call_count; rank++)
        item->calls[rank].signature = (cv_signature){.kind = CV_ALLREDUCE, .refused = true};
    add_some_work(program);
}

/* One side comes about when the other gives up. Whoever fails tries again, and then the message
 * arrives once, and before the next. */
static void write_late_message(sim_program *program)
{
    sim_world *world = program->world;
    cv_time limit = world->settings.late_timeout = 12 * CV_SECOND;
    int from = pick_rank(world),
        to = (from + 1 + pick_rank(world) % (world->size - 1)) % world->size;
    add_some_work(program);
    sim_program_add_barrier(program);
    sim_program_add_fence(program);

    cv_time margin = sim_one_in(world, 4) ? CV_SECOND : 2 * world->weather.longest_delay;
    sim_program_add(program, sim_one_in(world, 2) ? from : to, SIM_PAUSE,
                    limit - margin + sim_below(world, 2 * margin + CV_TICK_DELAY));
    size_t bytes = sim_up_to(world, 8) * world->settings.segment / 2;
    sim_item *item = sim_program_add_message(program, from, to, 0, bytes);
    item->calls[0].retried = SIM_MAY(COVEY_ERR_TIMEOUT);
    item->calls[1].retried = SIM_MAY(COVEY_ERR_TIMEOUT) | LOST;
    sim_program_add_fence(program);
    sim_program_add_message(program, from, to, 0, bytes);
}

int main(void)
{
    const uint64_t loss = SIM_REACHES(VERDICTS) | SIM_REACHES(FAILED_CALLS);
    const sim_scenario scenarios[] = {
        {"crash", write_crash, 400, loss, 2, NULL},
        {"vanishing", write_vanishing, 200, loss, 2, NULL},
        {"early_leave", write_early_leave, 400, SIM_REACHES(FAILED_CALLS), 2, NULL},
        {"brief_freeze", write_brief_freeze, 200, SIM_REACHES(RESETS), 2, NULL},
        {"long_freeze", write_long_freeze, 200, loss, 2, NULL},
        {"loss_in_formation", write_loss_in_formation, 400, SIM_REACHES(FAILED_FORMATIONS), 2,
         NULL},
        {"reset_at_seed", write_reset_at_seed, 200, SIM_REACHES(RESETS), 2, NULL},
        {"freeze_in_formation", write_freeze_in_formation, 200, SIM_REACHES(RESETS), 2, NULL},
        {"skipped_call", write_skipped_call, 120, SIM_REACHES(FAILED_CALLS), 2, NULL},
        {"late_call", write_late_call, 24, 0, 2, NULL},
        {"mismatch", write_mismatch, 400, SIM_REACHES(FAILED_CALLS), 2, NULL},
        {"quiet_mismatch", write_quiet_mismatch, 200, SIM_REACHES(FAILED_CALLS), 2, NULL},
        {"common_refusal", write_common_refusal, 120, SIM_REACHES(RESETS), 1, NULL},
        {"late_message", write_late_message, 200,
         SIM_REACHES(RETRIED_SENDS) | SIM_REACHES(RETRIED_RECEIVES), 2, NULL},
    };
    return sim_run_scenarios(scenarios, CV_COUNT_OF(scenarios));
}
