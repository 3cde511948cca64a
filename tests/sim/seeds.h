/*
 * Runs a scenario over many seeds, in a child process, so that even a crash names its seed.
 *
 *   SIM_SEEDS=7 or SIM_SEEDS=1000-5000   these seeds instead; a single one is traced on stderr
 *   SIM_ONLY=crash                       only the scenarios whose names contain this
 */
#ifndef TESTS_SIM_SEEDS_H
#define TESTS_SIM_SEEDS_H

#include "sim/program.h"

#define SIM_REACHES(name) ((uint64_t)1 << SIM_##name)

typedef struct sim_terms {
    int most_ranks;
    const char *expected_failure; /* NULL; or some seed must fail, with this in its text */
} sim_terms;

typedef struct sim_scenario {
    const char *name;
    void (*write)(sim_program *program);
    unsigned seeds;   /* a fraction of them under a sanitizer */
    uint64_t reaches; /* counters that those seeds must raise */
    int fewest_ranks;
    const sim_terms *terms; /* or NULL */
} sim_scenario;

/* Runs each as a cmocka test, and returns the exit status. */
int sim_run_scenarios(const sim_scenario *scenarios, size_t count);

#endif
