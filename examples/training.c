/* Two ways to sum gradients: many tensors in one call, and compressed with error feedback. */
#include "example.h"

#define WEIGHTS 1000
#define BIASES 10
#define STEPS 5

/* Whole numbers, so that the checks can be exact. */
static float gradient(int rank, int index)
{
    return (float)((index * 37 + rank * 11) % 201 - 100);
}

static float summed_gradient(int size, int index)
{
    float sum = 0;
    for (int rank = 0; rank < size; rank++)
        sum += gradient(rank, index);
    return sum;
}

static void bucketed(covey_comm *world, int rank, int size)
{
    float weights[WEIGHTS], biases[BIASES];
    for (int i = 0; i < WEIGHTS; i++)
        weights[i] = gradient(rank, i);
    for (int i = 0; i < BIASES; i++)
        biases[i] = gradient(rank, WEIGHTS + i);

    covey_piece tensors[] = {{weights, sizeof weights}, {biases, sizeof biases}};
    CHECK(covey_allreduce_many(world, tensors, 2, COVEY_F32, COVEY_SUM, NULL));

    for (int i = 0; i < WEIGHTS; i++)
        EXPECT(weights[i] == summed_gradient(size, i));
    for (int i = 0; i < BIASES; i++)
        EXPECT(biases[i] == summed_gradient(size, WEIGHTS + i));
}

/* Each step sends the largest tenth. The residual carries the rest over to the next step. */
static void compressed(covey_comm *world, int rank, int size)
{
    covey_compressor *top_k;
    CHECK(covey_compressor_top_k(0.1, &top_k));
    float gradients[WEIGHTS], residual[WEIGHTS] = {0}, applied[WEIGHTS] = {0};
    for (int step = 0; step < STEPS; step++) {
        for (int i = 0; i < WEIGHTS; i++)
            gradients[i] = gradient(rank, i);
        CHECK(covey_allreduce_compressed(world, gradients, gradients, residual, WEIGHTS, COVEY_SUM,
                                         top_k, NULL));
        for (int i = 0; i < WEIGHTS; i++)
            applied[i] += gradients[i];
    }
    covey_compressor_destroy(top_k);

    /* Nothing is lost: what has not been applied is still in some rank's residual. */
    CHECK(covey_allreduce(world, residual, residual, WEIGHTS, COVEY_F32, COVEY_SUM, NULL));
    for (int i = 0; i < WEIGHTS; i++)
        EXPECT(applied[i] + residual[i] == STEPS * summed_gradient(size, i));
}

int main(void)
{
    covey_comm *world;
    CHECK(covey_init(NULL, &world));
    int rank = covey_rank(world), size = covey_size(world);

    bucketed(world, rank, size);
    compressed(world, rank, size);

    if (rank == 0)
        printf("summed gradients over %d ranks, whole and compressed\n", size);
    CHECK(covey_close(world));
    return 0;
}
