/* Plays a rank's program, making the calls that src/api makes. */
#ifndef TESTS_SIM_USER_H
#define TESTS_SIM_USER_H

#include "sim/program.h"

/* Takes its next action, if it can. */
void sim_user_act(sim_process *process);

/* Judges the requests that have ended and frees them at once, with their buffers, so that the
 * sanitizer sees any later touch. */
void sim_user_collect(sim_process *process);

void sim_user_leave(sim_process *process);

/* Ends and frees its requests without judging them. */
void sim_user_abandon(sim_process *process);

/* In words, or NULL if it has no request. */
const char *sim_user_awaits(const sim_process *process);

#endif
