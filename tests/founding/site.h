/*
 * Machines that all run one command line, on one thread and in virtual time. It plays covey_init's
 * driver for the real state machines, and fails the test as soon as two jobs run at once.
 */
#ifndef TESTS_FOUNDING_SITE_H
#define TESTS_FOUNDING_SITE_H

#include "founding/fake_network.h"
#include "member/rendezvous.h"

#define SITE_SEED_PORT 7420

typedef struct site site;

typedef struct process {
    site *site;
    int host;
    bool stands_alone; /* it is a `covey seed` */
    bool is_restarted; /* whenever it exits */
    cv_settings settings;
    cv_log log;
    cv_founder founder;
    cv_engine *engine; /* NULL while it is not running */
    cv_time start_at, turn_at, frozen_until;
    unsigned fuse; /* if not 0, it crashes after this many turns with news */

    bool is_member;
    uint64_t job_id; /* of which it is a member, or at which it has knocked; else 0 */
} process;

struct site {
    fake_network network;
    uint64_t seed, trace;
    bool verbose;
    cv_settings settings;
    bool has_fixed_ranks;
    int seed_count; /* on the first hosts */
    int lone_seeds; /* the first processes: none, or one for each */
    int count;
    process *processes;
    uint16_t next_port;
    uint64_t last_job;

    unsigned foundings, restarts, knocks, failures;
    cv_error last_failure;
};

/* Ranks go round the hosts. None is started yet. */
site *site_create(uint64_t seed, int hosts, int seeds, bool stand_alone, int ranks,
                  const char *size);
void site_destroy(site *at);

/* Starts all that are not running, at random times within `spread`. */
void site_start(site *at, cv_time spread);

void site_run(site *at, cv_time duration);
void site_kill(process *victim);

/* How many members of that job run. */
int site_members(const site *at, uint64_t job_id);

static inline uint64_t site_below(site *at, uint64_t bound)
{
    return rng_below(&at->network.random, bound);
}

#define site_check(at, condition, format, ...)                                                     \
    do {                                                                                           \
        if (!(condition))                                                                          \
            fail_msg("with SIM_SEEDS=%d, at %.3f s: " format, (int)(at)->seed,                     \
                     cv_seconds((at)->network.now), __VA_ARGS__);                                  \
    } while (0)

#endif
