/*
 * A member that mends and grows its job on command. It answers as scripted_rank.c does.
 *
 *   sum      checks an allreduce of the ranks' numbers
 *   recover  replaces the world by its survivors
 *   grow N   resizes until the world has N ranks
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <covey.h>

static covey_comm *world;

static void answer(covey_status status)
{
    if (status != COVEY_OK)
        printf("= %s %d %s\n", covey_status_name(status), covey_last_error_rank(),
               covey_last_error());
    else
        printf("= COVEY_OK %d rank %d of %d%s\n", COVEY_NO_PEER, covey_rank(world),
               covey_size(world), covey_joined(world) ? ", joined" : "");
}

static covey_status replace_world(covey_status (*call)(covey_comm *, covey_comm **))
{
    covey_comm *next = NULL;
    covey_status status = call(world, &next);
    if (status != COVEY_OK || !next)
        return status;
    status = covey_close(world);
    world = next;
    return status;
}

static covey_status grow(int size)
{
    covey_status status = COVEY_OK;
    while (status == COVEY_OK && covey_size(world) < size) {
        nanosleep(&(struct timespec){.tv_nsec = 10000000}, NULL);
        status = replace_world(covey_resize);
    }
    return status;
}

static covey_status sum(void)
{
    int32_t total = covey_rank(world) + 1, size = covey_size(world);
    covey_status status = covey_allreduce(world, &total, &total, 1, COVEY_I32, COVEY_SUM, NULL);
    if (status == COVEY_OK && total != size * (size + 1) / 2)
        abort();
    return status;
}

int main(void)
{
    char line[64];
    setvbuf(stdout, NULL, _IOLBF, 0);
    answer(covey_init(NULL, &world));
    while (world && fgets(line, sizeof line, stdin)) {
        if (strncmp(line, "grow ", strlen("grow ")) == 0)
            answer(grow((int)strtol(line + strlen("grow "), NULL, 10)));
        else
            answer(strcmp(line, "recover\n") == 0 ? replace_world(covey_recover) : sum());
    }
    return covey_close(world) == COVEY_OK ? 0 : 1;
}
