/*
 * A rank for the guest. "message": rank 0 sends rank 1 8 MiB between memory from covey_alloc.
 * "death": the last rank is killed amid allreduces, and the others print what they are told.
 * "others": the collectives that the guest does not run through `covey bench`, each checked.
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

/* ---- The other collectives ------------------------------------------------------------------- */

#define BLOCK ((size_t)16385) /* words */
#define ROOT 1

/* What `rank` gives at that place of its buffer. */
static uint32_t word_of(int rank, size_t place)
{
    return ((uint32_t)place + 1) * 2654435761U * (2 * (uint32_t)rank + 1) + (uint32_t)rank;
}

/* `got` must be the sum of block `block` over the ranks from `first` up to, but without, `end`. It
 * is cleared, so that the next call cannot pass on what this one left. */
static void expect(const char *name, uint32_t *got, int block, int first, int end)
{
    for (size_t i = 0; i < BLOCK; i++) {
        uint32_t sum = 0;
        for (int rank = first; rank < end; rank++)
            sum += word_of(rank, (size_t)block * BLOCK + i);
        if (got[i] != sum) {
            printf("%s: word %zu is %u, not %u\n", name, i, got[i], sum);
            exit(1);
        }
        got[i] = 0;
    }
}

/* The root starts only after each other rank has found its own barrier still waiting. */
static void check_barrier(covey_comm *world)
{
    int size = covey_size(world), done;
    if (covey_rank(world) == ROOT) {
        for (int peer = 0; peer < size; peer++) {
            if (peer == ROOT)
                continue;
            check(covey_recv(world, NULL, 0, peer, 0, NULL, NULL));
            check(covey_send(world, NULL, 0, peer, 0, NULL));
            check(covey_recv(world, NULL, 0, peer, 0, NULL, NULL));
        }
        check(covey_barrier(world, NULL));
        return;
    }
    covey_request *barrier;
    check(covey_barrier(world, &barrier));
    check(covey_send(world, NULL, 0, ROOT, 0, NULL));
    check(covey_recv(world, NULL, 0, ROOT, 0, NULL, NULL));
    check(covey_test(barrier, &done));
    if (done) {
        printf("barrier: it ended before rank %d had started it\n", ROOT);
        exit(1);
    }
    check(covey_send(world, NULL, 0, ROOT, 0, NULL));
    check(covey_wait(barrier));
}

static void check_others(covey_comm *world, uint32_t *out)
{
    int rank = covey_rank(world), size = covey_size(world);
    size_t all = (size_t)size * BLOCK;
    uint32_t *in = memset(out + all, 0, all * sizeof *in);
    for (size_t i = 0; i < all; i++)
        out[i] = word_of(rank, i);

    check(covey_reduce(world, out, in, BLOCK, COVEY_U32, COVEY_SUM, ROOT, NULL));
    expect("reduce", in, 0, 0, rank == ROOT ? size : 0);
    check(covey_reduce_scatter(world, out, in, BLOCK, COVEY_U32, COVEY_SUM, NULL));
    expect("reduce_scatter", in, rank, 0, size);
    check(covey_allgather(world, out, in, BLOCK, COVEY_U32, NULL));
    for (int peer = 0; peer < size; peer++)
        expect("allgather", in + (size_t)peer * BLOCK, 0, peer, peer + 1);
    check(covey_gather(world, out, in, BLOCK, COVEY_U32, ROOT, NULL));
    for (int peer = 0; rank == ROOT && peer < size; peer++)
        expect("gather", in + (size_t)peer * BLOCK, 0, peer, peer + 1);
    check(covey_scatter(world, out, in, BLOCK, COVEY_U32, ROOT, NULL));
    expect("scatter", in, rank, ROOT, ROOT + 1);
    check(covey_scan(world, out, in, BLOCK, COVEY_U32, COVEY_SUM, NULL));
    expect("scan", in, 0, 0, rank + 1);
    check(covey_exscan(world, out, in, BLOCK, COVEY_U32, COVEY_SUM, NULL));
    expect("exscan", in, 0, 0, rank);
    check_barrier(world);
    printf("rank %d has all right, by %s\n", rank, covey_link_name(world, (rank + 1) % size));
}

int main(int argc, char **argv)
{
    covey_comm *world;
    void *words;
    check(covey_init(NULL, &world));
    check(covey_alloc(world, WORDS * sizeof(uint32_t), &words));
    const char *task = argc > 1 ? argv[1] : "message";
    if (strcmp(task, "death") == 0)
        meet_death(world, words);
    else if (strcmp(task, "others") == 0)
        check_others(world, words);
    else
        send_message(world, words);
    check(covey_free(world, words));
    check(covey_close(world));
    return 0;
}
