/*
 * What the ranks do. An item is one collective or one message, and has a call on each rank that
 * takes part. Every action has a place on one scale, and a rank waits for a call only at a later
 * place than any rank starts that item; so no program can deadlock by itself.
 */
#ifndef TESTS_SIM_PROGRAM_H
#define TESTS_SIM_PROGRAM_H

#include "sim/world.h"

typedef enum sim_call_kind {
    SIM_COLLECTIVE,
    SIM_SEND,
    SIM_RECEIVE
} sim_call_kind;

struct sim_call {
    sim_item *item;
    sim_call_kind kind;
    int rank, peer;
    cv_signature signature; /* if `refused`, there is no request */
    bool in_place;
    size_t bytes; /* of the message, or of the buffer that receives it */

    unsigned allowed; /* statuses; a truncated message counts as COVEY_OK */
    unsigned retried; /* statuses after which it is made once more */

    bool started, ended;
    covey_status status;
    bool undelivered; /* by its error's account */
    size_t received;  /* by its envelope's */
    uint64_t digest;  /* of what it was given */
};

struct sim_item {
    uint64_t id;
    uint64_t tag;
    bool rounds;       /* its result depends on the order of the reduction */
    uint8_t *expected; /* worked out on first use */
    int call_count;
    sim_call calls[]; /* by rank; or the send, then the receive */
};

typedef enum sim_action_kind {
    SIM_START,
    SIM_WAIT,
    SIM_WAIT_FOR_ALL,
    SIM_PAUSE,
    SIM_LINGER,     /* a pause that excuses no other rank's wait */
    SIM_SETTLE,     /* until every rank has formed */
    SIM_LIGHT_FUSE, /* its fault strikes after `amount` turns */
    SIM_STRIKE      /* or now, at the latest */
} sim_action_kind;

struct sim_action {
    uint64_t place;
    size_t order; /* among those in one place */
    sim_action_kind kind;
    sim_call *call;
    uint64_t amount;
};

typedef struct sim_program {
    sim_world *world;
    uint64_t place; /* where the next item goes */
    cv_time longest_pause;

    /* How far each rank's calls trail that place. Those that must keep their order share one. */
    uint8_t lag[SIM_MAX_RANKS][8];
} sim_program;

void sim_program_begin(sim_program *program, sim_world *world);

/* Adds `count` items of every sort, with pauses. */
void sim_program_add_mix(sim_program *program, int count);

sim_item *sim_program_add_allreduce(sim_program *program);
sim_item *sim_program_add_blocks(sim_program *program); /* any of those in blocks.h */
sim_item *sim_program_add_barrier(sim_program *program);
sim_item *sim_program_add_message(sim_program *program, int from, int to, uint64_t tag,
                                  size_t bytes);

/* Adds more messages between two ranks than the sender has credit for, and receives them late. */
void sim_program_add_flood(sim_program *program);

/* Adds more one-way collectives than a board has room for, which one rank starts late. */
void sim_program_add_stampede(sim_program *program);

/* Adds an action at the current place, or anywhere among the calls so far. */
void sim_program_add(sim_program *program, int rank, sim_action_kind kind, uint64_t amount);
void sim_program_add_anywhere(sim_program *program, int rank, sim_action_kind kind,
                              uint64_t amount);

/* Has every rank wait for all its calls so far. */
void sim_program_add_fence(sim_program *program);

/* Each rank then leaves as soon as its own calls have ended. */
void sim_program_end(sim_program *program);

void sim_program_free(sim_world *world);

static inline bool sim_is_collective(const sim_item *item)
{
    return item->calls[0].kind == SIM_COLLECTIVE;
}

#endif
