/* Where each of a job's processes runs, and where the others find it. */
#ifndef TOOLS_RUN_SEATS_H
#define TOOLS_RUN_SEATS_H

#include <stdint.h>

#include "run/launch.h"

typedef struct seat {
    const host *host; /* NULL without --hosts */
    int login_lane;   /* ranks with the same one take turns to log in */

    /* These two are known for rank 0, and for every rank of an elastic job. */
    int port;
    char endpoint[HOST_NAME_CAPACITY + 8]; /* "host:port" */
} seat;

/* Asks the hosts, if there are any. Returns one for each rank, or reports why not. */
seat *seats_find(const launch_plan *plan, uint64_t random);

#endif
