/*
 * recovery VICTIM FILE [MIB]: the time from a rank's SIGKILL to the first good allreduce, on the
 * slowest survivor, for any library with a survivor.h. The victim leaves the time of its death in
 * FILE, and MIB of memory for the kernel to free.
 * The first survivor prints "result recovery SECONDS". A wrong sum is a failure.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "survivor.h"

/* The job has settled by then. In its first second, Covey has yet to open some connections. */
#define SECONDS_TO_LIVE 1.2

#define SMALLEST_PAGE 4096

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static void require(bool holds, const char *otherwise)
{
    if (holds)
        return;
    fprintf(stderr, "%s\n", otherwise);
    exit(EXIT_FAILURE);
}

/* Each rank adds a bit of its own, so the sum says who took part. Returns whether it succeeded. */
static bool sum(int rank, unsigned expected)
{
    double value = 1U << rank;
    if (!survivor_sum(&value))
        return false;
    require(value == expected, "a sum is wrong");
    return true;
}

static void fill_memory(size_t bytes)
{
    static volatile char *memory;
    require(bytes == 0 || (memory = malloc(bytes)), "out of memory");
    for (size_t at = 0; at < bytes; at += SMALLEST_PAGE)
        memory[at] = 1;
}

int main(int argc, char **argv)
{
    require(argc == 3 || argc == 4, "usage: recovery VICTIM FILE [MIB]");
    int victim = (int)strtol(argv[1], NULL, 10), file = open(argv[2], O_RDWR), rank, size;
    require(file >= 0, "FILE cannot be opened");
    survivor_start(&rank, &size);
    require(size > 2 && size < 32 && victim >= 0 && victim < size,
            "it takes 3 to 31 ranks, and VICTIM is one of them");
    if (rank == victim && argc == 4)
        fill_memory((size_t)strtoul(argv[3], NULL, 10) << 20);

    unsigned everyone = (1U << size) - 1;
    double killed_at, doomed_at = now() + SECONDS_TO_LIVE;
    while (sum(rank, everyone)) {
        if (rank == victim && now() > doomed_at) {
            killed_at = now();
            require(pwrite(file, &killed_at, sizeof killed_at, 0) > 0, "FILE cannot be written");
            raise(SIGKILL);
        }
    }
    survivor_recover();
    require(sum(rank, everyone - (1U << victim)), "the first sum after the recovery has failed");
    double healed_at = now();

    require(pread(file, &killed_at, sizeof killed_at, 0) > 0, "a sum failed before the kill");
    require(survivor_max(&healed_at), "the times cannot be compared");
    if (rank == (victim == 0))
        printf("link %s\nresult recovery %g\n", survivor_link(), healed_at - killed_at);
    fflush(stdout);
    survivor_finish();
    return EXIT_SUCCESS;
}
