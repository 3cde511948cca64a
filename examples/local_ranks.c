/* A whole job inside one process, with a thread for each rank. It needs no launcher. */
#include <pthread.h>

#include "example.h"

#define RANKS 4

static void *run_rank(void *argument)
{
    covey_comm *world = argument;
    int32_t value = covey_rank(world) + 1;
    CHECK(covey_allreduce(world, &value, &value, 1, COVEY_I32, COVEY_SUM, NULL));
    EXPECT(value == RANKS * (RANKS + 1) / 2);
    CHECK(covey_close(world));
    return NULL;
}

int main(void)
{
    covey_comm *worlds[RANKS];
    CHECK(covey_init_local(NULL, RANKS, worlds));

    pthread_t threads[RANKS];
    for (int i = 0; i < RANKS; i++)
        EXPECT(pthread_create(&threads[i], NULL, run_rank, worlds[i]) == 0);
    for (int i = 0; i < RANKS; i++)
        EXPECT(pthread_join(threads[i], NULL) == 0);

    printf("ran %d ranks in one process\n", RANKS);
    return 0;
}
