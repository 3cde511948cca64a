/* The ranks' processes: starting, signalling and reaping them. For the keeper's main thread. */
#ifndef TOOLS_RUN_RANKS_H
#define TOOLS_RUN_RANKS_H

#include <stdbool.h>
#include <sys/resource.h>
#include <sys/types.h>

typedef struct rank_process {
    pid_t pid; /* also its process group */
    bool running;
    int status;      /* from waitpid */
    double ended_at; /* when it began to end; 0 until then */
} rank_process;

typedef struct rank_set {
    rank_process *ranks;
    int started, running, failed;
    int hangups;               /* an os_hangups queue; call ranks_reap when it is readable */
    int child_alarm;           /* likewise */
    struct rlimit descriptors; /* the limit that the ranks get */
    double last_stamp;
} rank_set;

/* Returns false and sets errno; EMFILE if the limit on descriptors is too low for `size` ranks. */
bool ranks_init(rank_set *set, int size);

/*
 * Starts the next rank with the given stdout and stderr. Returns 0, or sets errno and returns an
 * exit status: 127 if there is no such program, 126 if it cannot be run, and otherwise 1.
 */
int ranks_start(rank_set *set, char *const *argv, int out, int err);

/* Sends a signal, once, to each rank and to each process that the ranks started. */
void ranks_signal(const rank_set *set, int number);

/* Records what has ended. Returns whether any descendant is left. */
bool ranks_reap(rank_set *set);

/* The rank that failed first, or -1. Ranks were signalled from here from `signalled_at` on. */
int ranks_first_failure(const rank_set *set, double signalled_at);

#endif
