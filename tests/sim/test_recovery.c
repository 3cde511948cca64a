/* Jobs that recover, grow and shrink through every kind of fault; saga.h says how. */
#include "member/quorum.h"
#include "sim/saga.h"
#include "sim/seeds.h"

static bool quorum_is_broken;

// NOLINTBEGIN(bugprone-reserved-identifier): the linker gives these names.
bool __real_cv_quorum_reached(cv_quorum_rule rule, const cv_headcount *count);
bool __wrap_cv_quorum_reached(cv_quorum_rule rule, const cv_headcount *count);

/* The broken rule takes any half, with or without the first member. */
bool __wrap_cv_quorum_reached(cv_quorum_rule rule, const cv_headcount *count)
{
    return __real_cv_quorum_reached(rule, count) ||
           (quorum_is_broken && 2 * count->ayes == count->size);
}
// NOLINTEND(bugprone-reserved-identifier)

static void write_crashes(sim_program *program)
{
    sim_saga_write(program, SIM_WITH_CRASHES);
}

static void write_freezes(sim_program *program)
{
    sim_saga_write(program, SIM_WITH_FREEZES | SIM_WITH_CRASHES);
}

static void write_partitions(sim_program *program)
{
    sim_saga_write(program, SIM_WITH_CUTS);
}

static void write_blackout(sim_program *program)
{
    sim_saga_write(program, SIM_WITH_BLACKOUT);
}

static void write_starvation(sim_program *program)
{
    sim_saga_write(program, SIM_WITH_STARVATION);
}

static void write_everything(sim_program *program)
{
    sim_saga_write(program, SIM_WITH_EVERYTHING);
}

static void write_broken_quorum(sim_program *program)
{
    quorum_is_broken = true;
    write_partitions(program);
}

int main(void)
{
    const uint64_t life = SIM_REACHES(RECOVERIES) | SIM_REACHES(JOINS) | SIM_REACHES(FINISHERS);
    const uint64_t calls = SIM_REACHES(RESIZES) | SIM_REACHES(CHILD_RECOVERIES) |
                           SIM_REACHES(SHORT_AGREEMENTS) | SIM_REACHES(DISMISSALS) |
                           SIM_REACHES(REUSED_SLOTS);
    const uint64_t cuts = SIM_REACHES(CUTS) | SIM_REACHES(ONE_WAY_CUTS) | SIM_REACHES(NO_QUORUMS) |
                          SIM_REACHES(EVICTIONS);
    const sim_terms small = {5, NULL}, middling = {9, NULL};
    const sim_terms doomed = {5, "differ on the members of an epoch"};
    const sim_scenario scenarios[] = {
        {"crashes", write_crashes, 400, life | calls | SIM_REACHES(TRIPPED_WIRES), 2, &small},
        {"freezes", write_freezes, 400, life | SIM_REACHES(EVICTIONS), 2, &small},
        {"partitions", write_partitions, 400, life | cuts, 2, &small},
        {"blackout", write_blackout, 400, life | SIM_REACHES(REJECTIONS), 3, &middling},
        {"starvation", write_starvation, 400, life | SIM_REACHES(STARVED), 2, &small},
        {"everything", write_everything, 400, life, 2, &small},
        {"crowds", write_everything, 40, life, 6, NULL},
        {"broken_quorum", write_broken_quorum, 16000, 0, 2, &doomed},
    };
    return sim_run_scenarios(scenarios, CV_COUNT_OF(scenarios));
}
