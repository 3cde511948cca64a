#include "sim/seeds.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sim/fake_memory.h"

#define MOST_SCENARIOS 16
#define MOST_FAILURES 5

/* One seed in so many is run twice, to see that it repeats exactly. */
#define REPEAT_EVERY 16

/* Shared with the child. */
typedef struct progress {
    uint64_t seed;
    uint64_t counters[SIM_COUNTER_COUNT];
} progress;

static const char *const counter_names[] = {
#define NAME(name) #name,
    SIM_COUNTERS(NAME)};

static const char *expected_failure(const sim_scenario *scenario)
{
    return scenario->terms ? scenario->terms->expected_failure : NULL;
}

static sim_world *create_world(const sim_scenario *scenario, uint64_t seed, bool verbose)
{
    uint64_t mixed = cv_hash_bytes(seed, scenario->name, strlen(scenario->name));
    for (;; mixed++) {
        sim_world *world = sim_world_create(mixed, verbose);
        if (world->size >= scenario->fewest_ranks &&
            (!scenario->terms || world->size <= scenario->terms->most_ranks))
            return world;
        sim_world_destroy(world);
    }
}

static uint64_t run_seed(const sim_scenario *scenario, progress *shared, bool verbose)
{
    long blocks = sim_heap.blocks;
    sim_world *world = create_world(scenario, shared->seed, verbose);
    world->expected_failure = expected_failure(scenario);
    sim_program program;
    sim_program_begin(&program, world);
    scenario->write(&program);
    sim_program_end(&program);
    sim_world_run(world);

    for (int i = 0; i < SIM_COUNTER_COUNT; i++)
        shared->counters[i] += world->counters[i];
    uint64_t trace = world->trace;
    sim_world_destroy(world);
    if (sim_heap.blocks != blocks) {
        fprintf(stderr, "FAILED: %ld blocks leaked\n", sim_heap.blocks - blocks);
        _exit(1);
    }
    return trace;
}

static _Noreturn void run_child(const sim_scenario *scenario, progress *shared, uint64_t last,
                                bool verbose)
{
    /* cmocka's handlers would carry on with the next test in this process. */
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
    for (size_t i = 0; i < CV_COUNT_OF(faults); i++)
        signal(faults[i], SIG_DFL);
    for (; shared->seed <= last; shared->seed++) {
        uint64_t trace = run_seed(scenario, shared, verbose);
        if (shared->seed % REPEAT_EVERY == 0 && run_seed(scenario, shared, false) != trace) {
            fprintf(stderr, "FAILED: a second run took another course\n");
            _exit(1);
        }
    }
    exit(0); /* through the leak check, if there is one */
}

static int count_failures(const sim_scenario *scenario, progress *shared, uint64_t first,
                          uint64_t last)
{
    int failures = 0;
    for (shared->seed = first; shared->seed <= last && failures < MOST_FAILURES; shared->seed++) {
        fflush(NULL);
        pid_t child = fork();
        assert_true(child >= 0);
        if (child == 0)
            run_child(scenario, shared, last, first == last);
        int status;
        assert_int_equal(waitpid(child, &status, 0), child);
        if (WIFEXITED(status) && WEXITSTATUS(status) == SIM_CAUGHT) {
            printf("  caught by seed %" PRIu64 "\n", shared->seed);
            return failures;
        }
        if (status == 0)
            break;
        failures++;
        fprintf(stderr, "  wait status %#x; repeat with SIM_ONLY=%s SIM_SEEDS=", status,
                scenario->name);
        if (shared->seed > last) /* a leak, in any of them */
            fprintf(stderr, "%" PRIu64 "-%" PRIu64 "\n", first, last);
        else
            fprintf(stderr, "%" PRIu64 "\n", shared->seed);
    }
    return failures + (expected_failure(scenario) != NULL);
}

/* The thread sanitizer is the slowest, and has nothing to find on one thread. */
static uint64_t usual_seeds(const sim_scenario *scenario)
{
#if CV_TSAN
    if (!expected_failure(scenario))
        return 1;
#endif
    return SANITIZED ? cv_max(3, scenario->seeds / 8) : scenario->seeds;
}

static void test_scenario(void **state)
{
    const sim_scenario *scenario = *state;
    const char *chosen = getenv("SIM_SEEDS");
    uint64_t first = 1, last = usual_seeds(scenario);
    if (chosen) {
        char *rest;
        first = last = strtoull(chosen, &rest, 10);
        if (*rest == '-')
            last = strtoull(rest + 1, &rest, 10);
        if (rest == chosen || *rest || last < first)
            fail_msg("SIM_SEEDS is \"%s\", not a number or a range", chosen);
    }
    progress *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_true(shared != MAP_FAILED);
    int failures = count_failures(scenario, shared, first, last);
    progress total = *shared;
    munmap(shared, sizeof *shared);
    assert_int_equal(failures, 0);

    for (int i = 0; i < SIM_COUNTER_COUNT; i++) {
        if (!(scenario->reaches >> i & 1))
            continue;
        printf("  %s: %" PRIu64 "\n", counter_names[i], total.counters[i]);
        if (total.counters[i] == 0 && !chosen && last == scenario->seeds)
            fail_msg("no seed reached %s", counter_names[i]);
    }
}

int sim_run_scenarios(const sim_scenario *scenarios, size_t count)
{
    const char *only = getenv("SIM_ONLY");
    struct CMUnitTest tests[MOST_SCENARIOS];
    size_t chosen = 0;
    if (count > MOST_SCENARIOS)
        return 1;
    for (const sim_scenario *scenario = scenarios; scenario < scenarios + count; scenario++) {
        if (!only || strstr(scenario->name, only))
            tests[chosen++] = (struct CMUnitTest){.name = scenario->name,
                                                  .test_func = test_scenario,
                                                  .initial_state = (void *)scenario};
    }
    return chosen == 0 || _cmocka_run_group_tests("sim", tests, chosen, NULL, NULL);
}
