/*
 * A remote rank's stand-in on the launcher's machine. It has the rank's input and output, passes on
 * the signals that it gets, and ends as the rank did; so the keeper treats it like any rank.
 */
#ifndef TOOLS_RUN_PROXY_H
#define TOOLS_RUN_PROXY_H

#include "run/seats.h"

typedef struct proxy_plan {
    const launch_plan *job;
    const seat *seat;
    int login_locks; /* a file with a byte to lock for each lane, or -1 */
} proxy_plan;

/* A rank_recipe's stand_in, given a proxy_plan. The rank gets part of this environment. */
_Noreturn void proxy_run(const void *context, int lifeline);

#endif
