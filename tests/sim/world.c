/*
 * The scheduler. A rank is turned only when the real driver would turn it: while it finds work,
 * when its program makes a call, and when a link or the deadline that it slept with wakes it.
 */
#include "sim/world.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "sim/fake_memory.h"
#include "sim/user.h"

#define MOST_TURNS 3000000
#define MOST_RESTLESS_TURNS 5000

_Noreturn void sim_fail(const sim_world *world, const char *format, ...)
{
    va_list arguments;
    char text[1024];
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    bool expected = world->expected_failure && strstr(text, world->expected_failure);
    fprintf(stderr, "%.6f %s: %s\n", cv_seconds(world->now), expected ? "caught" : "FAILED", text);
    sim_world_describe(world);
    _exit(expected ? SIM_CAUGHT : 1);
}

void sim_note(const sim_process *process, const char *format, ...)
{
    if (!process->world->verbose)
        return;
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%.6f rank %d: ", cv_seconds(process->world->now), process->rank);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
}

void sim_process_exit(sim_process *process)
{
    sim_note(process, "exits");
    process->life = SIM_GONE; /* first, so that tidying up says no last words */
    process->allocation_fuse = 0;
    process->world->player->abandon(process);
    cv_runner_destroy(process->runner);
    cv_job_destroy(process->job);
    free(process->job);
    process->job = NULL;
    sim_stir(process->world, process->world->now);
}

void sim_process_strike(sim_process *process)
{
    sim_world *world = process->world;
    sim_fault fault = process->fault;
    if (world->player->allows_fault && !world->player->allows_fault(process))
        fault.kind = SIM_NO_FAULT;
    process->fault = (sim_fault){.kind = SIM_NO_FAULT};
    if (fault.kind == SIM_CRASH) {
        sim_process_exit(process);
    } else if (fault.kind == SIM_LEAVE) {
        sim_user_leave(process);
    } else if (fault.kind == SIM_FREEZE) {
        sim_note(process, "freezes");
        process->frozen_until = cv_deadline(world->now, fault.duration);
        sim_stir(world, world->now);
    }
}

/* Heartbeats would soon cover for a lost wake-up, so it is looked for as a rank wakes: unless it
 * was nudged, it can have no work until it has read its links or the clock. */
static void wake_up(sim_process *process)
{
    if (process->asleep && !process->nudged && cv_engine_advance(&process->job->engine))
        sim_fail(process->world, "rank %d slept through work", process->rank);
    process->asleep = process->drowsy = false;
}

static void try_to_sleep(sim_process *process)
{
    process->drowsy = process->nudged = false;
    cv_time deadline = cv_engine_prepare_sleep(&process->job->engine);
    if (deadline <= process->world->now)
        return;
    process->asleep = true;
    process->restless = 0;
    process->turn_at = deadline;
}

/* Going to sleep is a step of its own, so that other ranks can act just before it. */
static void turn(sim_process *process)
{
    sim_world *world = process->world;
    cv_engine *engine = &process->job->engine;
    if (++world->counters[SIM_TURNS] > MOST_TURNS || ++process->restless > MOST_RESTLESS_TURNS)
        sim_fail(world, "rank %d never comes to rest", process->rank);
    process->turn_at = world->now + sim_up_to(world, process->sluggishness);
    if (process->drowsy) {
        try_to_sleep(process);
        return;
    }
    /* A spinning driver leaves the clock unread in most turns. */
    bool reads_clock = process->asleep || sim_one_in(world, 2);
    wake_up(process);
    bool moved = cv_engine_poll(engine);
    if (reads_clock && cv_engine_set_time(engine, world->now))
        moved |= cv_engine_advance(engine);
    process->drowsy = reads_clock && !moved;
    world->player->collect(process);
    if (process->fault.fuse > 0 && --process->fault.fuse == 0)
        sim_process_strike(process);
}

static void act(sim_process *process)
{
    wake_up(process);
    sim_wake(process, process->world->now + sim_up_to(process->world, process->sluggishness));
    process->world->player->act(process);
}

static cv_time next_step(const sim_process *process)
{
    if (process->life == SIM_GONE)
        return CV_NEVER;
    return cv_max(cv_min(process->turn_at, process->act_at), process->frozen_until);
}

/* Returns false when no rank will ever run again. */
static bool step(sim_world *world)
{
    sim_process *process = NULL;
    cv_time next = CV_NEVER;
    for (int rank = 0; rank < world->size; rank++) {
        cv_time when = next_step(&world->processes[rank]);
        if (when < next) {
            next = when;
            process = &world->processes[rank];
        }
    }
    world->player->check_time(world, next);
    if (!process)
        return false;

    world->now = cv_max(world->now, next);
    if (process->frozen_until == world->now)
        sim_stir(world, world->now);
    sim_trace(world, world->now * SIM_MAX_RANKS + (uint64_t)process->rank);
    sim_heap.fuse = &process->allocation_fuse;
    if (process->act_at < process->turn_at)
        act(process);
    else
        turn(process);
    sim_heap.fuse = NULL;
    return true;
}

void sim_world_run(sim_world *world)
{
    while (step(world))
        continue;
    for (int rank = 0; rank < world->size; rank++) {
        if (world->processes[rank].job)
            sim_process_exit(&world->processes[rank]);
    }
    world->player->finish(world);
    if (world->connections != 0 || world->mappings != 0)
        sim_fail(world, "%d pipes and %d segments leaked", world->connections, world->mappings);
}
