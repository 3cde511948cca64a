/*
 * Runs a job's ranks.
 *
 *     launcher            the process that the user started; passes signals on, and waits
 *       keeper            in a session of its own; relays output, and ends the job
 *         rank 0, 1, ...  each in a process group of its own
 *
 * With hosts, each rank's place is taken by a proxy, whose ssh starts an agent that runs the rank.
 *
 * There are two processes so that when either is killed, the other is left to end the ranks. The
 * session keeps the terminal from signalling the ranks a second time, and from stopping one that
 * reads it.
 */
#ifndef TOOLS_RUN_LAUNCH_H
#define TOOLS_RUN_LAUNCH_H

#include <stdbool.h>

#include "run/hosts.h"

#define LAUNCH_MAX_RANKS 4096

typedef struct launch_plan {
    int size;
    char *const *argv;
    bool tagged;
    double grace;      /* seconds from a failure, or from the last rank's end, to SIGTERM */
    double kill_after; /* seconds from any signal to stop, to SIGKILL */

    int min_size, max_size; /* 0 unless the job is elastic */
    int max_restarts;

    const host_list *hosts;   /* NULL: this machine */
    const char *ssh;          /* a command for the shell */
    const char *remote_covey; /* NULL: this program's own path */
    const char *exports;      /* the names of more variables to send, with commas; or NULL */
    double host_timeout;
} launch_plan;

static inline launch_plan launch_defaults(int size, char *const *argv)
{
    return (launch_plan){.size = size,
                         .argv = argv,
                         .grace = 2,
                         .kill_after = 5,
                         .max_restarts = 10,
                         .ssh = "ssh",
                         .host_timeout = 15};
}

/* Returns the job's exit status. Call it once, before starting any thread, and then exit. */
int launch(const launch_plan *plan);

/* Unsets the variables that place a process in a job. */
void launch_forget_place(void);

/* Sets a variable from "NAME=value". */
bool launch_export(const char *entry);

#endif
