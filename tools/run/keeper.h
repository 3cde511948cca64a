/* The keeper's process: it starts the ranks, decides when they must end, and gives the verdict. */
#ifndef TOOLS_RUN_KEEPER_H
#define TOOLS_RUN_KEEPER_H

#include "run/seats.h"

/*
 * Exits with the job's status once every descendant has ended. Each byte from `control` is a signal
 * for the ranks, and its end means that the launcher has died.
 */
_Noreturn void keeper_run(const launch_plan *plan, const seat *seats, int control);

#endif
