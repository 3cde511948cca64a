/*
 * A whole job on one thread and in virtual time: the real engine, membership and collectives over
 * fake links. One seed decides everything, so a run can be repeated exactly.
 *
 *   setup.c    picks the ranks, hosts, settings and weather
 *   program.c  writes what each rank calls; a scenario then adds its fault and what may come of it
 *   world.c    turns the ranks as the real driver would, and notices hangs
 *   user.c     plays a rank's program; outcome.c judges each call
 *   saga.h     has other programs, which recover and go on
 *   seeds.c    runs a scenario over many seeds
 */
#ifndef TESTS_SIM_WORLD_H
#define TESTS_SIM_WORLD_H

#include "coll/runner.h"
#include "member/job.h"
#include "support/test.h"

#define SIM_MAX_RANKS 33
#define SIM_SEED_PORT 7420
#define SIM_FIRST_PID 1000

/* A set of statuses. */
#define SIM_MAY(status) (1U << (status))

typedef struct sim_action sim_action;
typedef struct sim_call sim_call;
typedef struct sim_item sim_item;
typedef struct sim_saga sim_saga;
typedef struct sim_world sim_world;

/* What a run has exercised. A test names those that its seeds must have reached. */
// clang-format off
#define SIM_COUNTERS(X)                                                                            \
    X(TURNS) X(RESETS) X(DIAL_RESETS) X(LATE_NOTICES) X(DUPLICATES) X(SHORT_WRITES) X(LANDINGS)    \
    X(CLEAR_PIPES) X(SHM_FRAMES) X(TCP_FRAMES) X(QUIC_FRAMES) X(EAGER) X(RENDEZVOUS) X(NUDGES)     \
    X(BOARDS) X(UNMAPPED) X(DIRECT) X(SHARDED) X(DOUBLING) X(HALVING) X(RING) X(ROUNDED)           \
    X(TRUNCATED) X(TO_SELF) X(NO_CREDIT) X(VERDICTS) X(FAILED_CALLS) X(FAILED_FORMATIONS)          \
    X(RETRIED_SENDS) X(RETRIED_RECEIVES) X(CUTS) X(ONE_WAY_CUTS) X(RECOVERIES) X(CHILD_RECOVERIES) \
    X(RESIZES) X(JOINS) X(REUSED_SLOTS) X(DISMISSALS) X(AGREEMENTS) X(SHORT_AGREEMENTS)            \
    X(NO_QUORUMS) X(EVICTIONS) X(STARVED) X(FINISHERS) X(TRIPPED_WIRES) X(REJECTIONS)
// clang-format on

typedef enum sim_counter {
#define SIM_ENUMERATE(name) SIM_##name,
    SIM_COUNTERS(SIM_ENUMERATE) SIM_COUNTER_COUNT
} sim_counter;

/* What the first hosts (a bit for each) send to the second arrives only when it has healed. */
typedef struct sim_cut {
    uint64_t from, to;
    cv_time heals_at;
    bool rejects; /* a dial is refused instead */
} sim_cut;

/* How badly the links behave. Chances are "one in so many", and 0 is never. */
typedef struct sim_weather {
    cv_time longest_delay;
    unsigned short_writes, short_reads, duplicates;
    unsigned doomed; /* connections that will be reset */

    /* Budgets, so that the weather alone never amounts to a silent rank. */
    unsigned resets;
    cv_time lateness; /* of ends that learn of a reset long after the other */

    /* Off by default: a job may fail to form if a connection to the seed is reset. */
    bool resets_seed;

    size_t least_capacity; /* of a pipe */
    sim_cut cuts[16];
    size_t cut_count;
} sim_weather;

typedef enum sim_fault_kind {
    SIM_NO_FAULT,
    SIM_CRASH,  /* its pipes close, and its ports refuse */
    SIM_FREEZE, /* it is not turned for `duration`; CV_NEVER is a host that has vanished */
    SIM_LEAVE   /* it closes, whatever is pending */
} sim_fault_kind;

typedef struct sim_fault {
    sim_fault_kind kind;
    cv_time duration;
    unsigned fuse; /* if not 0, it strikes after this many more turns */
} sim_fault;

typedef enum sim_life {
    SIM_UNBORN,
    SIM_FORMING,
    SIM_WORKING,
    SIM_LEAVING,
    SIM_GONE
} sim_life;

typedef struct sim_process {
    sim_world *world;
    int rank, host;
    uint16_t port;
    bool cannot_map;
    cv_settings settings;
    cv_log log;
    cv_link *links[CV_LINK_KINDS];

    sim_life life;
    bool gave_up; /* its formation failed */
    cv_job *job;
    cv_runner *runner;
    sim_fault fault;
    cv_time frozen_until;
    unsigned allocation_fuse; /* if not 0, the allocation that takes it there fails */

    /* Its driver. */
    cv_time turn_at;
    cv_time sluggishness; /* the longest that it takes over a turn */
    bool drowsy;          /* its last turn found nothing, so it will try to sleep */
    bool asleep, nudged;
    unsigned restless; /* turns since it last slept or had news */

    /* Its program. */
    cv_time act_at; /* CV_NEVER while it waits for the engine */
    sim_action *actions;
    size_t action_count, next_action;
    cv_list pending;
    sim_call *retry; /* has failed, and is made again next */
    uint64_t signals_seen;
} sim_process;

/* Runs the ranks' programs, and judges what they see. */
typedef struct sim_player {
    void (*act)(sim_process *process);

    /* Looks for requests that have ended. */
    void (*collect)(sim_process *process);

    /* Its process is exiting. */
    void (*abandon)(sim_process *process);

    /* Fails if a step at `next` means that a rank hangs. */
    void (*check_time)(sim_world *world, cv_time next);

    void (*finish)(sim_world *world);

    /* Optional: whether the process's fault may strike now. */
    bool (*allows_fault)(const sim_process *process);
} sim_player;

extern const sim_player sim_script_player;

struct sim_world {
    rng random;
    cv_time now;
    uint64_t trace;
    uint64_t counters[SIM_COUNTER_COUNT];
    bool verbose;

    const sim_player *player;
    sim_saga *saga;
    void (*on_view)(cv_job *job);
    const char *expected_failure; /* part of its text */

    int size, hosts;
    int founders; /* the first processes; the others join */
    bool bridged; /* every host also offers one and the same private address */
    sim_counter forced[2];
    cv_settings settings;
    sim_weather weather;
    sim_process processes[SIM_MAX_RANKS];
    int connections, mappings; /* that the fake links hold */

    sim_item **items;
    size_t item_count;

    /* What the scenario allows. */
    int culprit;          /* the rank that failures must name, or COVEY_NO_PEER */
    bool culprit_is_lost; /* it may get a verdict, and need not deliver what it has sent */
    bool may_not_form;
    cv_time patience; /* the longest that requests may be pending while nothing stirs */
    cv_time stirred_at;
};

/* Picks the job and the weather. */
sim_world *sim_world_create(uint64_t seed, bool verbose);
void sim_world_describe(const sim_world *world);
void sim_world_destroy(sim_world *world);

/* Until every rank is gone. */
void sim_world_run(sim_world *world);

/* The exit status after the failure that a scenario expects. */
#define SIM_CAUGHT 42

/* Says why, and ends this process; seeds.c then names the seed. */
_Noreturn void sim_fail(const sim_world *world, const char *format, ...) CV_PRINTF(2, 3);

/* Printed only when a single seed is run. */
void sim_note(const sim_process *process, const char *format, ...) CV_PRINTF(2, 3);

void sim_process_start(sim_process *process);
void sim_process_exit(sim_process *process);

/* Sets off its fault, unless that has struck already. */
void sim_process_strike(sim_process *process);

static inline void sim_wake(sim_process *process, cv_time when)
{
    process->turn_at = cv_min(process->turn_at, when);
}

static inline void sim_stir(sim_world *world, cv_time until)
{
    world->stirred_at = cv_max(world->stirred_at, until);
}

static inline void sim_trace(sim_world *world, uint64_t word)
{
    world->trace = cv_hash_word(world->trace, word);
}

static inline uint64_t sim_below(sim_world *world, uint64_t bound)
{
    return rng_below(&world->random, bound);
}

static inline bool sim_one_in(sim_world *world, unsigned odds)
{
    return odds > 0 && sim_below(world, odds) == 0;
}

/* From 1 to `most`, with every order of magnitude about as likely. */
static inline uint64_t sim_up_to(sim_world *world, uint64_t most)
{
    unsigned bits = 64 - (unsigned)__builtin_clzll(most);
    return 1 + sim_below(world, most >> sim_below(world, bits));
}

#define SIM_PICK(world, array) ((array)[sim_below(world, CV_COUNT_OF(array))])

#endif
