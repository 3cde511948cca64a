/*
 * The programs of paths.py, for any library with an adapter. Single-threaded.
 *
 *   once             starts, makes one allreduce, and ends
 *   longest SECONDS  the longest that a 1 MiB allreduce takes, of those made in that time
 *
 * Rank 0 prints the figure as "result NAME VALUE". A wrong sum is a failure.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "adapter.h"

enum {
    MOST_ELEMENTS = 1 << 18
};

static float input[MOST_ELEMENTS], output[MOST_ELEMENTS];

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static void sum(int rank, int size, size_t count, size_t round)
{
    for (size_t i = 0; i < count; i++)
        input[i] = (float)((i + round) % 1000 + (size_t)rank);
    adapter_collective(
        &(exchange){.op = ALLREDUCE, .rank = rank, .send = input, .recv = output, .count = count});
    size_t ranks = (size_t)size, of_ranks = ranks * (ranks - 1) / 2;
    for (size_t i = 0; i < count; i++) {
        if (output[i] != (float)((i + round) % 1000 * ranks + of_ranks)) {
            fprintf(stderr, "element %zu of the sum is wrong\n", i);
            exit(EXIT_FAILURE);
        }
    }
}

/* The agreement on when to stop is timed too, since the path may fail during that. */
static double longest_sum(int rank, int size, double seconds)
{
    double began = now(), longest = 0, elapsed = 0;
    for (size_t round = 0; elapsed < seconds; round++) {
        double before = now();
        sum(rank, size, MOST_ELEMENTS, round);
        elapsed = adapter_max(now() - began);
        double took = now() - before;
        longest = took > longest ? took : longest;
    }
    return adapter_max(longest);
}

int main(int argc, char **argv)
{
    bool once = argc == 2 && strcmp(argv[1], "once") == 0;
    double seconds = argc == 3 && strcmp(argv[1], "longest") == 0 ? strtod(argv[2], NULL) : 0;
    if (!once && !(seconds > 0 && seconds <= 3600)) {
        fprintf(stderr, "usage: %s once | longest SECONDS\n", argv[0]);
        return EXIT_FAILURE;
    }
    int rank, size;
    adapter_start(&rank, &size);
    sum(rank, size, 2, 0);
    double figure = once ? size : longest_sum(rank, size, seconds);
    if (rank == 0)
        printf("link %s\nresult %s %g\n", adapter_link(), once ? "ranks" : "longest", figure);
    adapter_finish();
    return EXIT_SUCCESS;
}
