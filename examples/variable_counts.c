/* Blocks of different lengths. The ranks first exchange the lengths, and then the data. */
#include "example.h"

#define MAX_RANKS 64
#define MAX_BLOCK 4

/* Rank r has r % 4 numbers, so some have none. All ranks get all the numbers. */
static void collect(covey_comm *world, int rank, int size)
{
    size_t count = (size_t)rank % MAX_BLOCK, counts[MAX_RANKS];
    int32_t mine[MAX_BLOCK], all[MAX_RANKS * MAX_BLOCK];
    for (size_t i = 0; i < count; i++)
        mine[i] = 10 * rank + (int)i;

    CHECK(covey_allgather(world, &count, counts, sizeof count, COVEY_U8, NULL));
    CHECK(covey_allgatherv(world, mine, all, counts, NULL, COVEY_I32, NULL)); /* NULL: packed */

    const int32_t *next = all;
    for (int r = 0; r < size; r++)
        for (int i = 0; i < r % MAX_BLOCK; i++)
            EXPECT(*next++ == 10 * r + i);
}

static int items_between(int from, int to)
{
    return (from + 2 * to) % MAX_BLOCK;
}

/* Each rank has a different number of items for each other, as when tokens go to experts. */
static void shuffle(covey_comm *world, int rank, int size)
{
    size_t giving[MAX_RANKS] = {0}, getting[MAX_RANKS];
    int32_t given[MAX_RANKS * MAX_BLOCK], got[MAX_RANKS * MAX_BLOCK], *next = given;
    for (int to = 0; to < size; to++) {
        giving[to] = (size_t)items_between(rank, to);
        for (int i = 0; i < items_between(rank, to); i++)
            *next++ = 1000 * rank + 10 * to + i;
    }

    CHECK(covey_alltoall(world, giving, getting, sizeof *giving, COVEY_U8, NULL));
    CHECK(covey_alltoallv(world, given, giving, NULL, got, getting, NULL, COVEY_I32, NULL));

    next = got;
    for (int from = 0; from < size; from++)
        for (int i = 0; i < items_between(from, rank); i++)
            EXPECT(*next++ == 1000 * from + 10 * rank + i);
}

int main(void)
{
    covey_comm *world;
    CHECK(covey_init(NULL, &world));
    int rank = covey_rank(world), size = covey_size(world);
    EXPECT(size <= MAX_RANKS);

    collect(world, rank, size);
    shuffle(world, rank, size);

    if (rank == 0)
        printf("exchanged uneven blocks among %d ranks\n", size);
    CHECK(covey_close(world));
    return 0;
}
