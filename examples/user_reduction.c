/* A reduction of one's own: the best score in each task, and the rank that has it. */
#include <string.h>

#include "example.h"

#define TASKS 8

typedef struct entry {
    int32_t score, rank;
} entry;

/* The buffers may be unaligned, and `out` may be either input, so entries are copied. */
static void keep_best(void *context, void *out, const void *a, const void *b, size_t count)
{
    (void)context;
    for (size_t at = 0; at < count * sizeof(entry); at += sizeof(entry)) {
        entry lower, higher;
        memcpy(&lower, (const char *)a + at, sizeof lower);
        memcpy(&higher, (const char *)b + at, sizeof higher);
        memcpy((char *)out + at, higher.score > lower.score ? &higher : &lower, sizeof(entry));
    }
}

static int32_t score_of(int rank, int task)
{
    return (rank * 5 + task) * task % 7;
}

int main(void)
{
    covey_comm *world;
    CHECK(covey_init(NULL, &world));
    int rank = covey_rank(world), size = covey_size(world);

    /* An element is two int32s. A tie goes to the lower rank, so the operation does not commute. */
    covey_op best_op;
    CHECK(covey_define_op(world, keep_best, NULL, COVEY_I32, 2, 0, &best_op));

    entry mine[TASKS], best[TASKS];
    for (int task = 0; task < TASKS; task++)
        mine[task] = (entry){score_of(rank, task), rank};
    CHECK(covey_allreduce(world, mine, best, TASKS, COVEY_I32, best_op, NULL));

    for (int task = 0; task < TASKS; task++) {
        int winner = 0;
        for (int r = 1; r < size; r++)
            winner = score_of(r, task) > score_of(winner, task) ? r : winner;
        EXPECT(best[task].rank == winner && best[task].score == score_of(winner, task));
    }
    if (rank == 0)
        printf("rank %d has the best score in task 1\n", best[1].rank);
    CHECK(covey_close(world));
    return 0;
}
