/*
 * What covey_resize costs. Rank 0 prints "result NAME SECONDS". A wrong sum or state is a failure.
 *
 *   idle   a resize with nothing to do, and an 8-byte allreduce
 *   join   under `covey run --elastic`: the last founder dies, and its replacement joins. Gives the
 *          longest step (resize, share the state if the world is new, allreduce) of any member.
 */
#include <math.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <covey.h>

#define BATCHES 10
#define BATCH_CALLS 2000
#define JOIN_SECONDS 30

static covey_comm *world;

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

static void check(covey_status status)
{
    if (status != COVEY_OK)
        require(false, covey_last_error());
}

static void report(const char *name, double seconds)
{
    check(covey_allreduce(world, &seconds, &seconds, 1, COVEY_F64, COVEY_MAX, NULL));
    if (covey_rank(world) == 0)
        printf("result %s %g\n", name, seconds);
}

static void sum(void)
{
    int64_t size = covey_size(world), value = covey_rank(world) + 1;
    check(covey_allreduce(world, &value, &value, 1, COVEY_I64, COVEY_SUM, NULL));
    require(value == size * (size + 1) / 2, "a sum is wrong");
}

static void resize_in_vain(void)
{
    covey_comm *next;
    check(covey_resize(world, &next));
    require(!next, "an idle resize has changed the world");
}

static double time_batch(void (*call)(void))
{
    check(covey_barrier(world, NULL));
    double began = now();
    for (int i = 0; i < BATCH_CALLS; i++)
        call();
    return (now() - began) / BATCH_CALLS;
}

static void idle(void)
{
    double sums = 0, resizes = 0;
    time_batch(sum);
    for (int batch = 0; batch < BATCHES; batch++) {
        sums += time_batch(sum);
        resizes += time_batch(resize_in_vain);
    }
    report("allreduce", sums / BATCHES);
    report("resize", resizes / BATCHES);
}

static void move_to(covey_comm *next)
{
    check(covey_close(world));
    world = next;
}

static void greet(void)
{
    uint64_t version = !covey_joined(world), state = version * 42;
    check(covey_share_state(world, &state, sizeof state, &version));
    require(version == 1 && state == 42, "the shared state is wrong");
}

static double longest_step_until_join(void)
{
    if (covey_rank(world) == covey_size(world) - 1)
        raise(SIGKILL);
    covey_comm *next;
    require(covey_barrier(world, NULL) != COVEY_OK, "a barrier has passed without a rank");
    check(covey_recover(world, &next));
    move_to(next);
    sum();

    double longest = 0, limit = now() + JOIN_SECONDS;
    do {
        double began = now();
        require(began < limit, "no replacement has come");
        check(covey_resize(world, &next));
        if (next) {
            move_to(next);
            greet();
        }
        sum();
        longest = fmax(longest, now() - began);
    } while (!next);
    return longest;
}

int main(int argc, char **argv)
{
    bool is_idle = argc == 2 && strcmp(argv[1], "idle") == 0;
    require(is_idle || (argc == 2 && strcmp(argv[1], "join") == 0), "usage: resize idle | join");
    check(covey_init(NULL, &world));
    if (is_idle) {
        idle();
    } else if (covey_joined(world)) {
        greet();
        sum();
        report("pause", 0);
    } else {
        report("pause", longest_step_until_join());
    }
    if (covey_rank(world) == 0)
        printf("link %s\n", covey_link_name(world, 1 % covey_size(world)));
    check(covey_close(world));
    return EXIT_SUCCESS;
}
