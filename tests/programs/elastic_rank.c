/*
 * A rank that outlives its peers. It prints "PID: RANK of SIZE" for each world that it is in, and
 * they all finish once the file that the argument names exists.
 */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <covey.h>

#define PAUSE_MICROSECONDS 10000

static void check(covey_status status)
{
    if (status == COVEY_OK)
        return;
    fprintf(stderr, "%s: %s\n", covey_status_name(status), covey_last_error());
    exit(EXIT_FAILURE);
}

static void announce(const covey_comm *world)
{
    printf("%d: %d of %d\n", getpid(), covey_rank(world), covey_size(world));
    fflush(stdout);
}

int main(int argc, char **argv)
{
    covey_comm *world;
    check(covey_init(NULL, &world));
    announce(world);
    for (;; usleep(PAUSE_MICROSECONDS)) {
        int done = argc < 2 || access(argv[1], F_OK) == 0;
        covey_comm *next = NULL;
        covey_status status = covey_allreduce(world, &done, &done, 1, COVEY_I32, COVEY_MAX, NULL);
        if (status == COVEY_OK && done)
            break;
        if (status != COVEY_OK || covey_resize(world, &next) != COVEY_OK)
            check(covey_recover(world, &next));
        if (next) {
            check(covey_close(world));
            announce(world = next);
        }
    }
    check(covey_close(world));
    return EXIT_SUCCESS;
}
