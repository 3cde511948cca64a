/* A plan that is kept from one call serves another only if it has the same counts and offsets. */
#include "api/job.h"

#define RANKS 3
#define ROOM 8 /* elements between the starts of blocks */
#define UNTOUCHED (-1)

typedef struct blocks {
    size_t counts[RANKS], offsets[RANKS];
} blocks;

static int element(int round, int from, int to, size_t index)
{
    return ((round * RANKS + from) * RANKS + to) * ROOM + (int)index;
}

/* Each form comes twice in a row, and the next has other offsets or other counts. */
static size_t count_of(int round, int from, int to)
{
    return (size_t)(from + 2 * to + round / 6) % 4;
}

static size_t offset_of(int round, int rank)
{
    return (size_t)(rank + round / 2) % RANKS * ROOM;
}

static void exchange(const job *team, int round, bool all_to_all)
{
    int send[RANKS][RANKS * ROOM], recv[RANKS][RANKS * ROOM], expected[RANKS][RANKS * ROOM];
    covey_request *requests[RANKS];
    memset(recv, UNTOUCHED, sizeof recv);
    memset(expected, UNTOUCHED, sizeof expected);
    for (int me = 0; me < RANKS; me++) {
        blocks out, in;
        for (int peer = 0; peer < RANKS; peer++) {
            int to = all_to_all ? me : 0;
            out.counts[peer] = count_of(round, me, peer);
            out.offsets[peer] = (size_t)peer * ROOM;
            in.counts[peer] = count_of(round, peer, to);
            in.offsets[peer] = offset_of(round, peer);
            for (size_t i = 0; i < out.counts[peer]; i++)
                send[me][out.offsets[peer] + i] = element(round, me, peer, i);
            for (size_t i = 0; i < in.counts[peer]; i++)
                expected[me][in.offsets[peer] + i] = element(round, peer, to, i);
        }
        covey_comm *comm = team->ranks[me];
        if (all_to_all)
            assert_ok(covey_alltoallv(comm, send[me], out.counts, out.offsets, recv[me], in.counts,
                                      in.offsets, COVEY_I32, &requests[me]));
        else
            assert_ok(covey_allgatherv(comm, send[me], recv[me], in.counts, in.offsets, COVEY_I32,
                                       &requests[me]));
    }
    assert_ok(covey_wait_all(requests, RANKS));
    assert_memory_equal(recv, expected, sizeof recv);
}

static void calls_that_differ_only_in_their_blocks(void **state)
{
    job team = job_open(*state, RANKS, "");
    for (int round = 0; round < 18; round++) {
        exchange(&team, round, true);
        exchange(&team, round, false);
    }
    job_close(&team);
}

int main(void)
{
    forget_environment();
    const struct CMUnitTest tests[] = {cmocka_unit_test(calls_that_differ_only_in_their_blocks)};
    return run_on_each_placement(tests, LENGTH(tests));
}
