/*
 * A rank for the guest. "message": rank 0 sends rank 1 8 MiB between memory from covey_alloc.
 * "death": the last rank is killed amid allreduces, and the others print what they are told.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <covey.h>

#define WORDS ((size_t)2 << 20)

static void check(covey_status status)
{
    if (status == COVEY_OK)
        return;
    printf("%s: %s\n", covey_status_name(status), covey_last_error());
    exit(status != COVEY_ERR_PEER_LOST);
}

static void send_message(covey_comm *world, uint32_t *words)
{
    /* The first opens the bulk lane. */
    static const size_t counts[] = {8192, WORDS};
    for (int round = 0; round < 2; round++) {
        size_t count = counts[round], right = 0;
        for (size_t i = 0; i < count; i++)
            words[i] = covey_rank(world) == 0 ? (uint32_t)i * 2654435761U : 0;
        if (covey_rank(world) == 0) {
            check(covey_send(world, words, count * sizeof *words, 1, 0, NULL));
            continue;
        }
        check(covey_recv(world, words, count * sizeof *words, 0, 0, NULL, NULL));
        for (size_t i = 0; i < count; i++)
            right += words[i] == (uint32_t)i * 2654435761U;
        printf("%zu words are right, by %s\n", right, covey_link_name(world, 0));
    }
}

static void meet_death(covey_comm *world, uint32_t *words)
{
    memset(words, 0, WORDS * sizeof *words);
    for (int round = 0; round < 10; round++) {
        covey_request *request;
        check(covey_allreduce(world, words, words, WORDS / 8, COVEY_U32, COVEY_SUM, &request));
        if (round == 2 && covey_rank(world) == covey_size(world) - 1)
            raise(SIGKILL);
        check(covey_wait(request));
    }
}

int main(int argc, char **argv)
{
    covey_comm *world;
    void *words;
    check(covey_init(NULL, &world));
    check(covey_alloc(world, WORDS * sizeof(uint32_t), &words));
    (argc > 1 && strcmp(argv[1], "death") == 0 ? meet_death : send_message)(world, words);
    check(covey_free(world, words));
    check(covey_close(world));
    return 0;
}
