/* Plays a rank's program, making the calls that src/api makes. */
#ifndef TESTS_SIM_USER_H
#define TESTS_SIM_USER_H

#include "sim/program.h"

void sim_user_leave(sim_process *process);

/* Ends and frees its requests without judging them. */
void sim_user_abandon(sim_process *process);

#endif
