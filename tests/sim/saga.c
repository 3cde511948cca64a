#include "sim/saga.h"

#include <stdlib.h>

#define MOST_JOINERS 2

cv_time sim_saga_end(const sim_world *world)
{
    const sim_saga *saga = world->saga;
    return cv_max(saga->calm_at, saga->quiet_at) + world->settings.dead_after;
}

static void add_joiners(sim_world *world)
{
    int joiners = (int)sim_below(world, MOST_JOINERS + 1);
    for (; joiners > 0 && world->size < SIM_MAX_RANKS; joiners--) {
        sim_process *process = &world->processes[world->size];
        const sim_process *model = &world->processes[sim_below(world, (uint64_t)world->founders)];
        bool own_host = world->settings.links != CV_LINK_BIT(CV_LINK_SHM) && sim_one_in(world, 2);
        *process = (sim_process){.world = world,
                                 .rank = world->size,
                                 .host = own_host ? world->size : model->host,
                                 .port = (uint16_t)(41000 + world->size),
                                 .sluggishness = model->sluggishness,
                                 .turn_at = CV_NEVER};
        process->act_at = world->now + sim_below(world, world->saga->calm_at - world->now);
        cv_list_init(&process->pending);
        world->size++;
    }
}

static void pick_rules(sim_world *world, unsigned kinds)
{
    cv_settings *settings = &world->settings;
    settings->dead_after = 700 * CV_MILLISECOND;
    settings->timeout = 6 * settings->dead_after;
    world->weather.lateness = settings->dead_after / 4;
    world->weather.longest_delay = cv_min(world->weather.longest_delay, 4 * CV_MILLISECOND);
    /* The other scenarios cut frames into crumbs. Here that would take most of the time. */
    world->weather.least_capacity = 4 * CV_KIB;
    world->weather.short_writes *= 8;
    world->weather.short_reads *= 8;
    if (!sim_one_in(world, 4))
        settings->topology = (cv_topology){CV_SHAPE_MESH, 0};
    settings->segment = cv_max(settings->segment, 256);
    if (sim_one_in(world, 4))
        settings->on_loss = CV_ON_LOSS_RECOVER;
    if (sim_one_in(world, 5))
        settings->min_size = 1 + (int)sim_below(world, (uint64_t)world->size);
    if (sim_one_in(world, 5))
        settings->max_size = world->size + (int)sim_below(world, 2);
    if (kinds == SIM_WITH_CRASHES && sim_one_in(world, 3))
        settings->quorum = CV_QUORUM_ANY;
}

void sim_saga_write(sim_program *program, unsigned kinds)
{
    sim_world *world = program->world;
    sim_saga *saga = world->saga = calloc(1, sizeof *saga);
    world->player = &sim_saga_player;
    world->on_view = sim_ledger_note_view;
    pick_rules(world, kinds);
    saga->kinds = kinds;
    saga->budget = 1 + (unsigned)sim_below(world, 4);
    saga->calm_at = world->now + 3 * world->settings.dead_after / 2;
    for (int rank = 0; rank < world->size; rank++) {
        world->processes[rank].cannot_map = false;
        world->processes[rank].act_at = world->now + sim_up_to(world, 20 * CV_MILLISECOND);
    }
    add_joiners(world);
}

/* ---- Faults ---------------------------------------------------------------------------------- */

/* From too brief to notice to long enough for a verdict and a recovery. */
static cv_time pick_duration(sim_world *world)
{
    cv_time duration = world->settings.dead_after * (1 + sim_below(world, 25)) / 10;
    world->saga->quiet_at = cv_max(world->saga->quiet_at, world->now + duration);
    return duration;
}

static void add_cut(sim_world *world, uint64_t from, uint64_t to, cv_time duration)
{
    sim_weather *weather = &world->weather;
    if (weather->cut_count < CV_COUNT_OF(weather->cuts))
        weather->cuts[weather->cut_count++] = (sim_cut){from, to, world->now + duration, false};
    sim_note(&world->processes[0], "hosts %#llx cannot reach hosts %#llx for %.1f s",
             (unsigned long long)from, (unsigned long long)to, cv_seconds(duration));
}

static void cut_network(sim_world *world, const sim_process *victim)
{
    cv_time duration = pick_duration(world);
    uint64_t one = (uint64_t)1 << victim->host, side = rng_next(&world->random) | one;
    uint64_t other = (uint64_t)1 << world->processes[sim_below(world, (uint64_t)world->size)].host;
    unsigned style = (unsigned)sim_below(world, 6);
    uint64_t from = style < 4 ? side : one, to = style < 4 ? ~side : other;
    add_cut(world, from, to, duration);
    if (style != 0 && style != 4)
        add_cut(world, to, from, duration);
    if (style == 1) { /* three ways */
        add_cut(world, one, ~one, duration);
        add_cut(world, ~one, one, duration);
    }
    world->counters[style == 0 || style == 4 ? SIM_ONE_WAY_CUTS : SIM_CUTS]++;
}

/* Whether the process could get a decree while no host reaches another: with the members on its
 * own host, or with promises that it has already. */
static bool may_decree_alone(const sim_process *process)
{
    const cv_job *job = process->job;
    if (!job)
        return false;
    if (process->life != SIM_WORKING || job->council.promised != 0)
        return true;
    const cv_engine *engine = &job->engine;
    uint32_t beside = 0;
    for (uint32_t place = 0; place < engine->view_size; place++) {
        uint32_t rank = engine->roster[engine->view[place]].host.pid - SIM_FIRST_PID;
        beside += process->world->processes[rank].host == process->host;
    }
    return 2 * beside >= engine->view_size;
}

static void black_out(sim_world *world)
{
    for (int rank = 0; rank < world->size; rank++)
        world->saga->may_evict |= may_decree_alone(&world->processes[rank]);
    cv_time dead_after = world->settings.dead_after;
    cv_time duration = dead_after / 2 + sim_below(world, 3 * dead_after);
    /* A rank finds its monitors silent, then the rest, and only then knows it has no quorum. */
    world->saga->may_evict |= duration < 5 * dead_after / 2;
    world->saga->quiet_at = world->now + duration;
    world->saga->budget = 0;
    add_cut(world, UINT64_MAX, UINT64_MAX, duration);
    world->weather.cuts[0].rejects = !sim_one_in(world, 3);
}

static void deal(sim_world *world, sim_process *victim, unsigned kind)
{
    /* So short a fuse burns out within the meeting, if one is about to start. */
    unsigned fuse = (unsigned)sim_up_to(world, 120);
    world->saga->may_evict |= kind != SIM_WITH_CRASHES && kind != SIM_WITH_BLACKOUT;
    if (kind == SIM_WITH_CUTS) {
        cut_network(world, victim);
    } else if (kind == SIM_WITH_BLACKOUT) {
        black_out(world);
    } else if (kind == SIM_WITH_STARVATION) {
        victim->allocation_fuse = fuse;
    } else if (kind == SIM_WITH_FREEZES) {
        cv_time duration = sim_one_in(world, 4) ? CV_NEVER : pick_duration(world);
        victim->fault = (sim_fault){SIM_FREEZE, duration, fuse};
    } else if (victim->job && sim_one_in(world, 6)) {
        victim->job->wants_to_leave = true;
    } else {
        victim->fault = (sim_fault){sim_one_in(world, 5) ? SIM_LEAVE : SIM_CRASH, 0, fuse};
    }
}

void sim_saga_tempt_fate(sim_world *world, bool meeting)
{
    sim_saga *saga = world->saga;
    if (world->now >= saga->calm_at) {
        for (int rank = 0; rank < world->size; rank++)
            world->processes[rank].allocation_fuse = 0;
        return;
    }
    if (saga->budget == 0 || !sim_one_in(world, (meeting ? 2 : 6) * (unsigned)world->founders))
        return;
    unsigned kind = saga->kinds & SIM_WITH_BLACKOUT;
    while (!(kind & saga->kinds))
        kind = 1U << sim_below(world, 4);
    saga->budget--;
    saga->troubled = true;
    /* The first ranks chair the meetings, and are the first to propose. */
    deal(world, &world->processes[sim_up_to(world, (uint64_t)world->size) - 1], kind);
}
