/* Communicators over some of the ranks: the rows of a grid, and a pair that only its two create. */
#include "example.h"

#define COLUMNS 2

static int32_t sum_over(covey_comm *comm, int32_t mine)
{
    CHECK(covey_allreduce(comm, &mine, &mine, 1, COVEY_I32, COVEY_SUM, NULL));
    return mine;
}

/* A split is a collective. Ranks with one colour end up together, ordered by their keys. */
static void grid(covey_comm *world, int rank, int size)
{
    covey_comm *row;
    CHECK(covey_split(world, rank / COLUMNS, rank, &row));
    EXPECT(covey_rank(row) == rank % COLUMNS);
    EXPECT(covey_world_rank(row, covey_rank(row)) == rank);

    int first = rank - rank % COLUMNS, expected = 0;
    for (int r = first; r < first + COLUMNS && r < size; r++)
        expected += r;
    EXPECT(sum_over(row, rank) == expected);
    CHECK(covey_close(row));
}

/* The other ranks take no part in making a subgroup. */
static void ends(covey_comm *world, int rank, int size)
{
    int members[] = {size - 1, 0};
    covey_comm *pair;
    CHECK(covey_subgroup(world, members, 2, &pair));
    EXPECT(members[covey_rank(pair)] == rank);
    EXPECT(sum_over(pair, rank) == size - 1);
    CHECK(covey_close(pair));
}

int main(void)
{
    covey_comm *world;
    CHECK(covey_init(NULL, &world));
    int rank = covey_rank(world), size = covey_size(world);

    grid(world, rank, size);
    if (size > 1 && (rank == 0 || rank == size - 1))
        ends(world, rank, size);

    /* Hand a duplicate to a library, and its messages and collectives cannot meet one's own. */
    covey_comm *copy;
    CHECK(covey_duplicate(world, &copy));
    EXPECT(sum_over(copy, 1) == size);
    CHECK(covey_close(copy));

    if (rank == 0)
        printf("split %d ranks into rows of %d\n", size, COLUMNS);
    CHECK(covey_close(world));
    return 0;
}
