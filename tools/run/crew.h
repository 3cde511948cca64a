/* Starts each rank where it belongs, with its settings and its output. For the keeper's thread. */
#ifndef TOOLS_RUN_CREW_H
#define TOOLS_RUN_CREW_H

#include "cli.h"
#include "run/ranks.h"
#include "run/relay.h"
#include "run/seats.h"

/* Room for a value of COVEY_JOIN. */
#define JOIN_CAPACITY 4096

typedef struct crew_outputs {
    int out, err; /* -1 until the rank first starts; an elastic job keeps them for its successors */
} crew_outputs;

typedef struct crew {
    const launch_plan *plan;
    const seat *seats;
    rank_set set;
    relay *out, *err; /* one and the same if both go to one file */
    crew_outputs *outputs;
    int notes;       /* the keeper's own way into `err` */
    int login_locks; /* see proxy_plan */
} crew;

/* Returns false and sets errno. */
bool crew_init(crew *self, const launch_plan *plan, const seat *seats);

/* As ranks_start. The rank joins through `members`, or helps to found the job if that is "". */
int crew_start(crew *self, int rank, const char *members);

/* Writes a line among the ranks' stderr, unless its reader has stalled. */
void crew_say(const crew *self, const char *format, ...) CLI_PRINTF(2, 3);

typedef struct crew_sentence {
    char text[HOST_NAME_CAPACITY + 128];
} crew_sentence;

/* "rank 2 (pid 3141) exited with status 1" */
crew_sentence crew_describe_end(const crew *self, int rank);

#endif
