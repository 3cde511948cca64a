/*
 * A job that goes on through faults. Its ranks loop over calls that their communicator's id picks,
 * and recover from whatever fails, as a real program would.
 *
 *   saga.c    picks the job, and deals the faults
 *   actor.c   plays one rank
 *   ledger.c  holds the ranks' views and outcomes against each other
 */
#ifndef TESTS_SIM_SAGA_H
#define TESTS_SIM_SAGA_H

#include "sim/program.h"

enum {
    SIM_WITH_CRASHES = 1, /* and closes, and wishes to leave */
    SIM_WITH_FREEZES = 2,
    SIM_WITH_CUTS = 4,
    SIM_WITH_STARVATION = 8,
    SIM_WITH_EVERYTHING = 15,
    SIM_WITH_BLACKOUT = 16 /* alone: once, no host reaches any other for a long time */
};

typedef struct sim_actor sim_actor;

typedef struct sim_entry {
    uint64_t key, value;
    uint64_t holders; /* a bit for each process */
    cv_time entered_at;
} sim_entry;

struct sim_saga {
    unsigned kinds, budget; /* of the faults still to come */
    cv_time calm_at;        /* none strikes after this */
    cv_time quiet_at;       /* the last has ended */
    bool troubled;          /* there has been one */
    bool may_evict;         /* and one that can cost a rank that runs its place */
    uint64_t finished;      /* the processes that have seen the job through */

    sim_actor *actors[SIM_MAX_RANKS];
    sim_entry *ledger;
    size_t entry_count;
};

extern const sim_player sim_saga_player;

void sim_saga_write(sim_program *program, unsigned kinds);

/* Called before each call, and with better odds before a meeting. */
void sim_saga_tempt_fate(sim_world *world, bool meeting);

/* When the ranks begin to vote for the end. */
cv_time sim_saga_end(const sim_world *world);

/* Fails if a rank that runs holds another `value` for `key`. */
void sim_ledger_enter(sim_process *process, const char *what, uint64_t key, uint64_t value);

/* The job's `on_view`. */
void sim_ledger_note_view(cv_job *job);

void sim_ledger_note_world(sim_process *process, uint64_t world_id);

/* Fails if a blackout has broken a world that no rank had before it ended. */
void sim_ledger_check_failure(const sim_process *process, uint64_t world_id, const cv_error *why);

/* Fails if the process is giving up although a majority of its view could go on. */
void sim_ledger_check_stranded(const sim_process *process, const cv_error *why);

#endif
