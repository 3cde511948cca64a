/* The last rank dies between two sums, and the others go on. */
#include <stdio.h>
#include <stdlib.h>

#include <covey.h>

int main(void)
{
    covey_comm *world, *next;
    if (covey_init(NULL, &world) != COVEY_OK)
        goto failed;
    int32_t mine = covey_rank(world) + 1, before, after;
    if (covey_allreduce(world, &mine, &before, 1, COVEY_I32, COVEY_SUM, NULL) != COVEY_OK ||
        covey_agree(world, &(uint64_t){1}) != COVEY_OK)
        goto failed;
    if (mine == covey_size(world))
        _Exit(0);
    if (covey_barrier(world, NULL) == COVEY_OK || covey_recover(world, &next) != COVEY_OK ||
        covey_allreduce(next, &mine, &after, 1, COVEY_I32, COVEY_SUM, NULL) != COVEY_OK)
        goto failed;
    printf("sums %d %d\n", before, after);
    return covey_close(world) || covey_close(next);

failed:
    fprintf(stderr, "%s\n", covey_last_error());
    return 1;
}
