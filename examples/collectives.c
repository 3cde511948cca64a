/* Each of the other collectives, on one number per rank. */
#include "example.h"

#define ROOT 0
#define MAX_RANKS 64

static void with_a_root(covey_comm *world, int rank, int size)
{
    int32_t factor = rank == ROOT ? 7 : 0;
    CHECK(covey_broadcast(world, &factor, 1, COVEY_I32, ROOT, NULL));
    EXPECT(factor == 7);

    /* The root deals out work and collects the results. Only its `all` is used. */
    int32_t all[MAX_RANKS], mine;
    for (int r = 0; rank == ROOT && r < size; r++)
        all[r] = 100 + r;
    CHECK(covey_scatter(world, all, &mine, 1, COVEY_I32, ROOT, NULL));
    mine *= factor;
    CHECK(covey_gather(world, &mine, all, 1, COVEY_I32, ROOT, NULL));
    for (int r = 0; rank == ROOT && r < size; r++)
        EXPECT(all[r] == 7 * (100 + r));

    int32_t greatest = 0;
    CHECK(covey_reduce(world, &mine, &greatest, 1, COVEY_I32, COVEY_MAX, ROOT, NULL));
    EXPECT(rank != ROOT || greatest == 7 * (100 + size - 1));
}

static void among_all(covey_comm *world, int rank, int size)
{
    int32_t mine = rank * rank, all[MAX_RANKS];
    CHECK(covey_allgather(world, &mine, all, 1, COVEY_I32, NULL));
    for (int r = 0; r < size; r++)
        EXPECT(all[r] == r * r);

    /* Each rank has a row of a matrix. An all-to-all gives it a column. */
    int32_t row[MAX_RANKS], column[MAX_RANKS];
    for (int r = 0; r < size; r++)
        row[r] = 100 * rank + r;
    CHECK(covey_alltoall(world, row, column, 1, COVEY_I32, NULL));
    for (int r = 0; r < size; r++)
        EXPECT(column[r] == 100 * r + rank);

    /* A reduce-scatter gives it the sum of that column. */
    int32_t sum;
    CHECK(covey_reduce_scatter(world, row, &sum, 1, COVEY_I32, COVEY_SUM, NULL));
    EXPECT(sum == 100 * size * (size - 1) / 2 + size * rank);
}

/* Where each rank's records would start and end in a file that all of them write. */
static void scans(covey_comm *world, int rank)
{
    int32_t records = rank + 1, start = 0, end;
    CHECK(covey_exscan(world, &records, &start, 1, COVEY_I32, COVEY_SUM, NULL));
    CHECK(covey_scan(world, &records, &end, 1, COVEY_I32, COVEY_SUM, NULL));
    EXPECT(start == rank * (rank + 1) / 2 && end == start + records);
}

int main(void)
{
    covey_comm *world;
    CHECK(covey_init(NULL, &world));
    int rank = covey_rank(world), size = covey_size(world);
    EXPECT(size <= MAX_RANKS);

    with_a_root(world, rank, size);
    among_all(world, rank, size);
    scans(world, rank);
    CHECK(covey_barrier(world, NULL));

    if (rank == 0)
        printf("ran each collective on %d ranks\n", size);
    CHECK(covey_close(world));
    return 0;
}
