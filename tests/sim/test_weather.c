/* With only delays, resets and duplicates, nothing fails and no rank gets a verdict. */
#include "sim/seeds.h"

static void write_mixed_work(sim_program *program)
{
    sim_world *world = program->world;
    /* A rank that computes for longer than `dead_after` stays a member. */
    if (sim_one_in(world, 10))
        program->longest_pause = 3 * world->settings.dead_after;
    sim_program_add_mix(program, 4 + (int)sim_below(world, world->size > 9 ? 6 : 20));
}

/* Some ranks leave while others are still forming, or have yet to dial them. */
static void write_brief_work(sim_program *program)
{
    sim_program_add_mix(program, (int)sim_below(program->world, 3));
}

static void write_long_rest(sim_program *program)
{
    sim_program_add_mix(program, 3);
    sim_program_add_fence(program);
    for (int rank = 0; rank < program->world->size; rank++)
        sim_program_add(program, rank, SIM_PAUSE, 180 * CV_SECOND);
    sim_program_add_fence(program);
    sim_program_add_barrier(program);
    sim_program_add_mix(program, 3);
}

static void write_flood(sim_program *program)
{
    sim_program_add_mix(program, 2);
    sim_program_add_flood(program);
    sim_program_add_mix(program, 2);
}

static void write_stampede(sim_program *program)
{
    sim_program_add_stampede(program);
    sim_program_add_mix(program, 2);
}

int main(void)
{
    static const sim_scenario scenarios[] = {
        {"mixed_work", write_mixed_work, 2000,
         SIM_REACHES(RESETS) | SIM_REACHES(DIAL_RESETS) | SIM_REACHES(LATE_NOTICES) |
             SIM_REACHES(DUPLICATES) | SIM_REACHES(SHORT_WRITES) | SIM_REACHES(LANDINGS) |
             SIM_REACHES(CLEAR_PIPES) | SIM_REACHES(SHM_FRAMES) | SIM_REACHES(TCP_FRAMES) |
             SIM_REACHES(QUIC_FRAMES) | SIM_REACHES(EAGER) | SIM_REACHES(RENDEZVOUS) |
             SIM_REACHES(NUDGES) | SIM_REACHES(BOARDS) | SIM_REACHES(UNMAPPED) |
             SIM_REACHES(DIRECT) | SIM_REACHES(SHARDED) | SIM_REACHES(DOUBLING) |
             SIM_REACHES(HALVING) | SIM_REACHES(RING) | SIM_REACHES(ROUNDED) |
             SIM_REACHES(TRUNCATED) | SIM_REACHES(TO_SELF),
         1, NULL},
        {"brief_work", write_brief_work, 2000, SIM_REACHES(RESETS), 2, NULL},
        {"long_rest", write_long_rest, 20, SIM_REACHES(RESETS), 2, NULL},
        {"stampede", write_stampede, 20, SIM_REACHES(NUDGES), 2, NULL},
        {"flood", write_flood, 6, SIM_REACHES(NO_CREDIT), 1, NULL},
    };
    return sim_run_scenarios(scenarios, CV_COUNT_OF(scenarios));
}
