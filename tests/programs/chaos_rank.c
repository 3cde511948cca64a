/*
 * A rank that works through whatever is done to its job, and checks every result. It prints
 * "step N size S" now and then, and ends with the job when any rank gets SIGTERM.
 *
 * Exit status: 0 at the job's end; 3 if it was evicted or could not join; 1 for a wrong result or
 * a failure that no kill or freeze can cause.
 */
#include <covey.h>
#include <inttypes.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/test.h"

#define MOST_ELEMENTS 40000
#define STATE_WORDS 1000
#define SHUT_OUT 3

static covey_comm *world;
static uint64_t step, state[STATE_WORDS], values[MOST_ELEMENTS];
static volatile sig_atomic_t told_to_end;
static bool ended;

static void require(bool condition, const char *what)
{
    if (condition)
        return;
    printf("WRONG at step %" PRIu64 ": %s (%s)\n", step, what, covey_last_error());
    exit(1);
}

static uint64_t mix(uint64_t a, uint64_t b)
{
    rng random = {.seed = a * 0x100000001b3 + b};
    return rng_next(&random);
}

static void check_state(void)
{
    for (size_t i = 0; i < STATE_WORDS; i++)
        require(state[i] == (step ? mix(step, i) : 0), "the state is not that of its version");
}

static covey_status sum(covey_comm *comm)
{
    size_t count = 2 + mix(step, 1) % (step % 8 ? 64 : MOST_ELEMENTS - 2);
    uint64_t weight = 0, own = mix(covey_member_id(comm, covey_rank(comm)), step);
    for (int rank = 0; rank < covey_size(comm); rank++)
        weight += mix(covey_member_id(comm, rank), step);
    for (size_t i = 1; i < count; i++)
        values[i] = own * i;
    values[0] = (uint64_t)told_to_end;
    covey_status status = covey_allreduce(comm, values, values, count, COVEY_U64, COVEY_SUM, NULL);
    for (size_t i = 1; status == COVEY_OK && i < count; i++)
        require(values[i] == weight * i, "a sum");
    return status;
}

static covey_status pass_around(void)
{
    int rank = covey_rank(world), size = covey_size(world), before = (rank + size - 1) % size;
    uint64_t mine = mix(covey_member_id(world, rank), step), got = 0;
    covey_status status = covey_sendrecv(world, &mine, sizeof mine, (rank + 1) % size, step, &got,
                                         sizeof got, before, step, NULL, NULL);
    require(status != COVEY_OK || got == mix(covey_member_id(world, before), step), "a message");
    return status;
}

static covey_status sum_in_halves(void)
{
    covey_comm *half;
    covey_status status = covey_split(world, covey_rank(world) % 2, 0, &half);
    if (status == COVEY_OK)
        status = sum(half);
    covey_close(half);
    return status;
}

static covey_status agree(void)
{
    uint64_t own = (uint64_t)1 << covey_rank(world), flags = ~own;
    covey_status status = covey_agree(world, &flags);
    require(status != COVEY_OK || (!(flags & own) && ~flags >> covey_size(world) == 0), "flags");
    return status;
}

static covey_status move_to(covey_comm *next)
{
    if (next != world)
        covey_close(world);
    world = next;
    covey_status status = covey_share_state(world, state, sizeof state, &step);
    check_state();
    return status;
}

static covey_status take_step(void)
{
    uint64_t lot = mix(step, 2) % 16;
    covey_status status = lot == 0   ? sum_in_halves()
                          : lot == 1 ? agree()
                          : lot < 5  ? pass_around()
                                     : COVEY_OK;
    if (status != COVEY_OK || (status = sum(world)) != COVEY_OK)
        return status;
    ended = values[0] > 0;
    step++;
    for (size_t i = 0; i < STATE_WORDS; i++)
        state[i] = mix(step, i);
    if (step % 16 == 0)
        printf("step %" PRIu64 " size %d\n", step, covey_size(world));
    covey_comm *next = NULL;
    if (!ended && (status = covey_resize(world, &next)) == COVEY_OK && next)
        status = move_to(next);
    usleep(3000);
    return status;
}

static void on_term(int signal_number)
{
    (void)signal_number;
    told_to_end = 1;
}

int main(void)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    signal(SIGTERM, on_term);
    covey_status status = covey_init(NULL, &world);
    if (status != COVEY_OK) {
        printf("shut out: %s\n", covey_last_error());
        return SHUT_OUT;
    }
    printf("member %" PRIu64 "\n", covey_member_id(world, covey_rank(world)));
    for (status = move_to(world); !ended && status != COVEY_ERR_EVICTED;) {
        require(status == COVEY_OK || status == COVEY_ERR_PEER_LOST ||
                    status == COVEY_ERR_ABORTED || status == COVEY_ERR_NO_QUORUM,
                covey_status_name(status));
        covey_comm *next;
        if (status == COVEY_OK)
            status = take_step();
        else if ((status = covey_recover(world, &next)) == COVEY_OK)
            status = move_to(next);
    }
    if (!ended)
        printf("shut out: %s\n", covey_last_error());
    covey_close(world);
    return ended ? 0 : SHUT_OUT;
}
