/*
 * Forms a job from its environment alone, as many times as its argument says, and checks a sum.
 * Prints "RANK of SIZE by LINK" with its link to the next rank, or else the error. With "die", it
 * is killed as soon as the job has formed.
 */
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <covey.h>

static int fail(covey_status status)
{
    fprintf(stderr, "%s: %s\n", covey_status_name(status), covey_last_error());
    return EXIT_FAILURE;
}

static int take_part(bool dies)
{
    covey_comm *world;
    covey_status status = covey_init(NULL, &world);
    if (status != COVEY_OK)
        return fail(status);
    if (dies)
        raise(SIGKILL);
    int rank = covey_rank(world), size = covey_size(world), sum = 1 << rank;
    if ((status = covey_allreduce(world, &sum, &sum, 1, COVEY_I32, COVEY_SUM, NULL)) != COVEY_OK)
        return fail(status);
    printf("%d of %d by %s\n", rank, size, covey_link_name(world, (rank + 1) % size));
    fflush(stdout);
    if ((status = covey_close(world)) != COVEY_OK)
        return fail(status);
    return sum == (1 << size) - 1 ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "die") == 0)
        return take_part(true);
    int status = EXIT_SUCCESS;
    for (long jobs = argc > 1 ? strtol(argv[1], NULL, 10) : 1; jobs > 0 && !status; jobs--)
        status = take_part(false);
    return status;
}
