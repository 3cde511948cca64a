/* The ranks' processes: starting, signalling and reaping them. For the keeper's main thread. */
#ifndef TOOLS_RUN_RANKS_H
#define TOOLS_RUN_RANKS_H

#include <stdbool.h>
#include <sys/resource.h>
#include <sys/types.h>

/* In seconds. Each round of SIGKILL may uncover more orphans. */
#define RANKS_KILL_INTERVAL 0.05
#define RANKS_KILL_PATIENCE 10.0

/*
 * In a job that is elastic or on several hosts, notes of this length pass over a rank's lifeline.
 * covey_init writes one that stands for the process, and takes each that it reads as proof that
 * some process has exited.
 */
#define RANKS_NOTE_BYTES 16

/* From a stand-in, whose own end proves nothing. */
#define RANKS_NOTE_GONE "its rank is gone"

typedef struct rank_recipe {
    char *const *argv;

    /* If set, the child calls this in place of running `argv`, and must not return. */
    void (*stand_in)(const void *context, int lifeline);
    const void *context;

    int in, out, err; /* `in` may be -1, for /dev/null */
    bool takes_notes; /* covey_init is to say when the process has become a member */
} rank_recipe;

typedef struct rank_process {
    pid_t pid; /* also its process group */
    bool running, is_stand_in;
    bool is_gone; /* so is every process that shared its lifeline */
    bool is_announced;
    char note[RANKS_NOTE_BYTES + 1];
    int lifeline;    /* this end of it */
    int status;      /* from waitpid */
    double ended_at; /* when it began to end; 0 until then */
} rank_process;

typedef struct rank_set {
    rank_process *ranks;
    int size, running, failed;
    int hangups;               /* an os_hangups queue; call ranks_reap when it is readable */
    int child_alarm;           /* likewise */
    struct rlimit descriptors; /* the limit that the ranks get */
    double last_stamp;
} rank_set;

/* Returns false and sets errno; EMFILE if the limit on descriptors is too low for `size` ranks. */
bool ranks_init(rank_set *set, int size);

/*
 * Starts a rank, or starts it again, in this process's environment. Returns 0, or sets errno and
 * returns an exit status: 127 if there is no such program, 126 if it cannot be run, and
 * otherwise 1.
 */
int ranks_start(rank_set *set, int rank, const rank_recipe *recipe);

/* Whether the process's covey_init has succeeded, even if it has ended since. */
bool ranks_is_member(rank_process *rank);

/* A note that finds no room is dropped. */
void ranks_pass_note(int lifeline, const char *note);

/* Tells the others, once, of each member that has failed and has certainly exited. One that ends
 * well says goodbye itself, and a note might overtake that. */
void ranks_announce_failures(rank_set *set);

/* Sends a signal, once, to each rank and to each process that the ranks started. */
void ranks_signal(const rank_set *set, int number);

/* Sends a signal to what is left of the process group of a rank that has ended. */
void ranks_signal_remains(const rank_set *set, int rank, int number);

/* Records what has ended. Returns whether any descendant is left. */
bool ranks_reap(rank_set *set);

/* The rank that failed first, or -1. Ranks were signalled from here from `signalled_at` on. */
int ranks_first_failure(const rank_set *set, double signalled_at);

#endif
