/* Rank 0 exposes a table. Every rank writes its own entry, and then reads the whole. */
#include "example.h"

#define OWNER 0
#define MAX_RANKS 64

int main(void)
{
    covey_comm *world;
    CHECK(covey_init(NULL, &world));
    int rank = covey_rank(world), size = covey_size(world);
    EXPECT(size <= MAX_RANKS);

    /* A handle is plain data, and travels like any other. */
    int64_t table[MAX_RANKS] = {0};
    size_t bytes = (size_t)size * sizeof *table;
    covey_remote start = {0};
    if (rank == OWNER)
        CHECK(covey_expose(world, table, bytes, COVEY_REMOTE_READ | COVEY_REMOTE_WRITE, &start));
    CHECK(covey_broadcast(world, &start, sizeof start, COVEY_U8, OWNER, NULL));

    int64_t mine = 100 + rank;
    covey_remote entry = start;
    entry.offset += (size_t)rank * sizeof mine;
    CHECK(covey_put(world, &mine, sizeof mine, &entry, NULL));

    /* A put has landed when it returns, so after a barrier all of them have. */
    CHECK(covey_barrier(world, NULL));
    int64_t copy[MAX_RANKS];
    CHECK(covey_get(world, copy, bytes, &start, NULL));
    for (int r = 0; r < size; r++)
        EXPECT(copy[r] == 100 + r);

    /* The owner checks the bounds. */
    entry.offset = start.offset + bytes;
    EXPECT(covey_put(world, &mine, sizeof mine, &entry, NULL) == COVEY_ERR_REMOTE);

    CHECK(covey_barrier(world, NULL));
    if (rank == OWNER) {
        CHECK(covey_unexpose(world, &start));
        printf("%d ranks wrote to rank %d's memory\n", size, OWNER);
    }
    CHECK(covey_close(world));
    return 0;
}
