/* The collectives that depend on a rank's number or host, on a communicator that reorders both. */
#include <unistd.h>

#include "api/comm.h"
#include "groups/family.h"

#define RANKS 5
#define COUNT ((size_t)1500)
#define ROOT 1

typedef struct trial {
    family comms;
    const char *wrong[MOST_RANKS];
} trial;

static uint32_t value(int rank, size_t index)
{
    return (uint32_t)cv_hash_word((uint64_t)rank + 1, index);
}

static uint32_t sum_below(int ranks, size_t index)
{
    uint32_t sum = 0;
    for (int rank = 0; rank < ranks; rank++)
        sum += value(rank, index);
    return sum;
}

/* Makes the call, and notes its name unless each of `count` results is as expected. */
#define try(call, count, expected)                                                                 \
    do {                                                                                           \
        if (status == COVEY_OK)                                                                    \
            status = call;                                                                         \
        for (size_t i = 0; status == COVEY_OK && i < (count); i++) {                               \
            if (out[i] != (expected))                                                              \
                all->wrong[covey_rank(world)] = #call;                                             \
        }                                                                                          \
    } while (0)

static covey_status call_each(covey_comm *world, void *context)
{
    trial *all = context;
    covey_comm *comm = all->comms.at[covey_rank(world)];
    if (!comm)
        return COVEY_OK;
    int me = covey_rank(comm);
    size_t mine = (size_t)me * COUNT, whole = RANKS * COUNT;
    uint32_t in[RANKS * COUNT], out[RANKS * COUNT];
    for (size_t i = 0; i < whole; i++)
        in[i] = out[i] = value(me, i);

    const covey_dtype u32 = COVEY_U32;
    covey_status status = COVEY_OK;
    try(covey_broadcast(comm, out, whole, u32, ROOT, NULL), whole, value(ROOT, i));
    try(covey_reduce(comm, in, out, COUNT, u32, COVEY_SUM, ROOT, NULL), me == ROOT ? COUNT : 0,
        sum_below(RANKS, i));
    try(covey_scan(comm, in, out, COUNT, u32, COVEY_SUM, NULL), COUNT, sum_below(me + 1, i));
    try(covey_reduce_scatter(comm, in, out, COUNT, u32, COVEY_SUM, NULL), COUNT,
        sum_below(RANKS, mine + i));
    try(covey_allgather(comm, in, out, COUNT, u32, NULL), whole,
        value((int)(i / COUNT), i % COUNT));
    try(covey_alltoall(comm, in, out, COUNT, u32, NULL), whole,
        value((int)(i / COUNT), mine + i % COUNT));
    try(covey_gather(comm, in, out, COUNT, u32, ROOT, NULL), me == ROOT ? whole : 0,
        value((int)(i / COUNT), i % COUNT));
    try(covey_scatter(comm, in, out, COUNT, u32, ROOT, NULL), COUNT, value(ROOT, mine + i));
    return status;
}

static void results_follow_the_communicators_own_order(void **state)
{
    job team = job_open(*state, RANKS + 1, "segment=4K");
    trial all = {.comms = subgroup_all(family_of(&team), (lineup){RANKS, {5, 1, 3, 4, 2}})};
    job_run(&team, call_each, &all);
    for (int rank = 0; rank < team.size; rank++) {
        if (all.wrong[rank])
            fail_msg("world rank %d got wrong data from %s", rank, all.wrong[rank]);
    }
    close_all(&all.comms);
    job_close(&team);
}

static void await_break(const covey_comm *comm)
{
    for (int waits = 0;; waits++, usleep(10000)) {
        cv_driver_enter(&comm->runtime->driver);
        bool broken = comm->group->broken_from != CV_UNBROKEN;
        cv_driver_leave(&comm->runtime->driver);
        if (broken)
            return;
        assert_true(waits < 6000);
    }
}

/* Each takes itself for the root, so neither reads anything; and neither monitors the other. */
static void a_mismatch_is_found_even_if_nobody_waits(void **state)
{
    (void)state;
    job team = job_open(&on_tcp, 7, "");
    family pair = subgroup_all(family_of(&team), (lineup){2, {3, 0}});
    uint8_t byte = 0;
    assert_ok(covey_broadcast(pair.at[3], &byte, 1, COVEY_U8, 0, NULL));
    assert_ok(covey_broadcast(pair.at[0], &byte, 1, COVEY_U8, 1, NULL));
    await_break(pair.at[0]);
    assert_fails(covey_barrier(pair.at[0], NULL), COVEY_ERR_MISMATCH, "rank 3 passed root=0");
    close_all(&pair);
    job_close(&team);
}

int main(void)
{
    const struct CMUnitTest placed[] = {
        cmocka_unit_test(results_follow_the_communicators_own_order)};
    const struct CMUnitTest once[] = {cmocka_unit_test(a_mismatch_is_found_even_if_nobody_waits)};
    forget_environment();
    return run_on_each_placement(placed, LENGTH(placed)) + cmocka_run_group_tests(once, NULL, NULL);
}
