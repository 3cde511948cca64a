/*
 * Rank r gives (r + 1) times one pattern, so each block of any result is a known multiple of a
 * stretch of that pattern. Single-threaded.
 */
#include "trial.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    PATTERN_BITS = 10
};

const char *trial_name(operation op)
{
    static const char *const names[OPERATIONS] = {
        [ALLREDUCE] = "allreduce",
        [BROADCAST] = "broadcast",
        [REDUCE] = "reduce",
        [SCAN] = "scan",
        [EXSCAN] = "exscan",
        [ALLGATHER] = "allgather",
        [REDUCE_SCATTER] = "reduce_scatter",
        [ALLTOALL] = "alltoall",
        [GATHER] = "gather",
        [SCATTER] = "scatter",
        [ALLGATHERV] = "allgatherv",
        [REDUCE_SCATTERV] = "reduce_scatterv",
        [ALLTOALLV] = "alltoallv",
        [GATHERV] = "gatherv",
        [SCATTERV] = "scatterv",
        [BARRIER] = "barrier",
        [PINGPONG] = "pingpong",
        [STREAM] = "stream",
    };
    return names[op];
}

/* Never zero, so that no share can go missing. */
static float pattern(size_t position)
{
    return (float)(int)(((uint32_t)position * 2654435761U >> (32 - PATTERN_BITS)) + 1);
}

static float *allocate(size_t count)
{
    float *buffer = malloc(count * sizeof *buffer);
    if (!buffer) {
        fputs("out of memory for the buffers\n", stderr);
        exit(EXIT_FAILURE);
    }
    /* Makes every page resident, with stores that the compiler may not drop. */
    for (size_t i = 0; i < count; i += 256)
        ((volatile float *)buffer)[i] = 0;
    return buffer;
}

void trial_open(trial *t, size_t count)
{
    /* Small blocks are rounded up to one element. */
    t->call.send = allocate(count + MAX_RANKS);
    t->call.recv = allocate(count + MAX_RANKS);
}

void trial_close(trial *t)
{
    free(t->call.send);
    free(t->call.recv);
}

/* ---- Who gives and gets what ----------------------------------------------------------------- */

static int sum_up_to(int ranks)
{
    return ranks * (ranks + 1) / 2;
}

/* Blocks of variable counts are in the ratio 1 : 2 : ... : size, rotated by `turn`. */
static void divide(const trial *t, size_t count, int turn, blocks *parts)
{
    bool variable = t->call.op >= ALLGATHERV && t->call.op <= SCATTERV;
    size_t offset = 0;
    for (int r = 0; r < t->size; r++) {
        size_t shares = variable ? (size_t)((r + turn) % t->size + 1) : 1;
        size_t length = count * shares / (size_t)(variable ? sum_up_to(t->size) : t->size);
        parts->counts[r] = length ? length : 1;
        parts->offsets[r] = offset;
        parts->int_counts[r] = (int)parts->counts[r];
        parts->int_offsets[r] = (int)offset;
        offset += parts->counts[r];
    }
}

static void give(trial *t, size_t count)
{
    t->heads[t->head_count++] = t->inputs;
    t->inputs += count;
}

static void get(trial *t, span result)
{
    t->results[t->result_count++] = result;
}

/* The sum of the weights of the ranks whose whole inputs make this rank's result. */
static int whole_weight(const trial *t)
{
    int rank = t->call.rank;
    switch (t->call.op) {
    case ALLREDUCE:
        return sum_up_to(t->size);
    case REDUCE:
        return rank == ROOT ? sum_up_to(t->size) : 0;
    case SCAN:
        return sum_up_to(rank + 1);
    case EXSCAN:
        return sum_up_to(rank);
    case PINGPONG:
        return (rank ^ 1) + 1;
    default:
        return rank == ROOT ? 0 : ROOT + 1;
    }
}

static void plan_whole(trial *t, size_t count)
{
    t->call.count = count;
    give(t, count);
    if (whole_weight(t))
        get(t, (span){.count = count, .weight = whole_weight(t)});
}

static void plan_blocks(trial *t, size_t count, int turn)
{
    divide(t, count, turn, &t->call.parts);
    t->call.count = t->call.parts.counts[t->call.rank];
}

static void plan_gather(trial *t, size_t count, bool receives)
{
    const blocks *parts = &t->call.parts;
    plan_blocks(t, count, 0);
    give(t, t->call.count);
    for (int r = 0; receives && r < t->size; r++)
        get(t, (span){parts->offsets[r], parts->counts[r], 0, r + 1});
}

static void plan_scatter(trial *t, size_t count, bool sends, int weight)
{
    const blocks *parts = &t->call.parts;
    plan_blocks(t, count, 0);
    for (int r = 0; sends && r < t->size; r++)
        give(t, parts->counts[r]);
    get(t, (span){0, t->call.count, parts->offsets[t->call.rank], weight});
}

/* Two ranks exchange blocks of one length, so a rank's two buffers are divided alike. */
static void plan_alltoall(trial *t, size_t count)
{
    const blocks *parts = &t->call.parts;
    plan_blocks(t, count, t->call.rank);
    for (int r = 0; r < t->size; r++) {
        blocks theirs;
        divide(t, count, r, &theirs);
        give(t, parts->counts[r]);
        get(t, (span){parts->offsets[r], parts->counts[r], theirs.offsets[t->call.rank], r + 1});
    }
}

void trial_plan(trial *t, operation op, size_t count)
{
    bool at_root = t->call.rank == ROOT;
    t->call.op = op;
    t->calls = t->inputs = 0;
    t->head_count = t->result_count = 0;

    if (op == ALLGATHER || op == ALLGATHERV)
        plan_gather(t, count, true);
    else if (op == GATHER || op == GATHERV)
        plan_gather(t, count, at_root);
    else if (op == REDUCE_SCATTER || op == REDUCE_SCATTERV)
        plan_scatter(t, count, true, sum_up_to(t->size));
    else if (op == SCATTER || op == SCATTERV)
        plan_scatter(t, count, at_root, ROOT + 1);
    else if (op == ALLTOALL || op == ALLTOALLV)
        plan_alltoall(t, count);
    else if (op != BARRIER)
        plan_whole(t, count);

    for (size_t i = 0; i < t->inputs; i++)
        t->call.send[i] = pattern(i) * (float)(t->call.rank + 1);
}

/* ---- Calls and checks ------------------------------------------------------------------------ */

void trial_poison(const trial *t)
{
    for (int i = 0; i < t->result_count; i++)
        memset(t->call.recv + t->results[i].index, 0, t->results[i].count * sizeof(float));
}

static _Noreturn void fail_at(const trial *t, size_t index, float expected)
{
    fprintf(stderr, "wrong result on rank %d: element %zu of %s is %g, not %g\n", t->call.rank,
            index, trial_name(t->call.op), t->call.recv[index], expected);
    exit(EXIT_FAILURE);
}

static void check_element(const trial *t, size_t index, size_t position, int weight)
{
    float expected = pattern(position) * (float)weight;
    if (t->call.recv[index] != expected)
        fail_at(t, index, expected);
}

void trial_check_the_rest(const trial *t)
{
    for (int r = 0; r < t->result_count; r++) {
        span result = t->results[r];
        for (size_t i = 1; i < result.count; i++)
            check_element(t, result.index + i, result.position + i, result.weight);
    }
}

/* Ranks pair off, and the even one of each pair sends first. */
static void pass_messages(const exchange *call)
{
    int peer = call->rank ^ 1;
    bool first = call->rank < peer;
    if (first)
        adapter_send(call->send, call->count, peer);
    if (!first || call->op == PINGPONG)
        adapter_recv(call->recv, call->count, peer);
    if (!first && call->op == PINGPONG)
        adapter_send(call->send, call->count, peer);
}

/* Each block's first element changes with every call, so that an earlier result cannot pass. */
void trial_call(trial *t)
{
    size_t shift = t->calls++;
    for (int i = 0; i < t->head_count; i++)
        t->call.send[t->heads[i]] = pattern(t->heads[i] + shift) * (float)(t->call.rank + 1);
    if (t->call.op == PINGPONG || t->call.op == STREAM)
        pass_messages(&t->call);
    else
        adapter_collective(&t->call);
    for (int i = 0; i < t->result_count; i++)
        check_element(t, t->results[i].index, t->results[i].position + shift, t->results[i].weight);
}
