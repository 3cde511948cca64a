/* Every rank gives an array, and every rank gets their sum. */
#include "example.h"

#define COUNT 1000

int main(void)
{
    covey_comm *world;
    CHECK(covey_init(NULL, &world)); /* NULL: the settings come from the environment */
    int rank = covey_rank(world), size = covey_size(world);

    float values[COUNT];
    for (int i = 0; i < COUNT; i++)
        values[i] = (float)(i + rank);

    /* One buffer as both `send` and `recv` works in place. With no request, the call blocks. */
    CHECK(covey_allreduce(world, values, values, COUNT, COVEY_F32, COVEY_SUM, NULL));

    int sum_of_ranks = size * (size - 1) / 2;
    for (int i = 0; i < COUNT; i++)
        EXPECT(values[i] == (float)(i * size + sum_of_ranks));
    if (rank == 0)
        printf("summed %d floats over %d ranks\n", COUNT, size);
    CHECK(covey_close(world));
    return 0;
}
