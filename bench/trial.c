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
    PATTERN_BITS = 10,
    HALF_PATTERN_BITS = 4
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

static size_t width(element type)
{
    return type == F32 ? sizeof(float) : sizeof(uint16_t);
}

/* The bits of `weight` times the pattern, which is never zero, so that no share can go missing. */
static inline uint32_t pattern(element type, size_t position, int weight)
{
    uint32_t bits = (uint32_t)position * 2654435761U;
    bits >>= 32 - (type == F32 ? PATTERN_BITS : HALF_PATTERN_BITS);
    float value = (float)((int)(bits + 1) * weight);
    memcpy(&bits, &value, sizeof bits);
    /* The value is exact in each type, so narrowing only moves the fields and the bias. */
    return type == F32 ? bits : type == BF16 ? bits >> 16 : (bits >> 13) - ((127 - 15) << 10);
}

static inline void write_input(const trial *t, size_t index, size_t position)
{
    uint32_t bits = pattern(t->call.type, position, t->call.rank + 1);
    if (t->call.type == F32)
        memcpy((float *)t->call.send + index, &bits, sizeof bits);
    else
        ((uint16_t *)t->call.send)[index] = (uint16_t)bits;
}

static inline uint32_t read_result(const trial *t, size_t index)
{
    if (t->call.type != F32)
        return ((const uint16_t *)t->call.recv)[index];
    uint32_t bits;
    memcpy(&bits, (const float *)t->call.recv + index, sizeof bits);
    return bits;
}

static void *allocate(size_t bytes, bool from_library)
{
    char *buffer = from_library ? adapter_alloc(bytes) : malloc(bytes);
    if (!buffer) {
        fputs("out of memory for the buffers\n", stderr);
        exit(EXIT_FAILURE);
    }
    /* Makes every page resident, with stores that the compiler may not drop. */
    for (size_t i = 0; i < bytes; i += 1024)
        ((volatile char *)buffer)[i] = 0;
    return buffer;
}

void trial_open(trial *t, size_t bytes, bool from_library)
{
    t->from_library = from_library;
    /* Small blocks are rounded up to one element. */
    for (int i = 0; i < 2; i++)
        t->buffers[i] = allocate(bytes + MAX_RANKS * sizeof(float), from_library);
}

void trial_close(trial *t)
{
    for (int i = 0; i < 2; i++)
        (t->from_library ? adapter_free : free)(t->buffers[i]);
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

static void write_inputs(const trial *t)
{
    for (size_t i = 0; i < t->inputs; i++)
        write_input(t, i, i);
}

void trial_plan(trial *t, task work, size_t bytes)
{
    bool at_root = t->call.rank == ROOT;
    size_t count = bytes / width(work.type);
    operation op = t->call.op = work.op;
    t->call.type = work.type;
    t->call.send = t->buffers[0];
    t->call.recv = t->buffers[work.in_place ? 0 : 1];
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
    write_inputs(t);
}

/* ---- Calls and checks ------------------------------------------------------------------------ */

void trial_poison(const trial *t)
{
    size_t bytes = width(t->call.type);
    for (int i = 0; t->call.send != t->call.recv && i < t->result_count; i++)
        memset((char *)t->call.recv + t->results[i].index * bytes, 0, t->results[i].count * bytes);
}

static _Noreturn void fail_at(const trial *t, size_t index, uint32_t expected)
{
    fprintf(stderr, "wrong result on rank %d: element %zu of %s has the bits %#x, not %#x\n",
            t->call.rank, index, trial_name(t->call.op), read_result(t, index), expected);
    exit(EXIT_FAILURE);
}

static inline void check_element(const trial *t, size_t index, size_t position, int weight)
{
    uint32_t expected = pattern(t->call.type, position, weight);
    if (read_result(t, index) != expected)
        fail_at(t, index, expected);
}

void trial_check_the_rest(trial *t)
{
    /* Sums of sums have grown without bound, so one more call starts from the inputs. */
    if (t->call.send == t->call.recv) {
        write_inputs(t);
        trial_call(t);
    }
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
        write_input(t, t->heads[i], t->heads[i] + shift);
    if (t->call.op == PINGPONG || t->call.op == STREAM)
        pass_messages(&t->call);
    else
        adapter_collective(&t->call);
    for (int i = 0; i < t->result_count; i++)
        check_element(t, t->results[i].index, t->results[i].position + shift, t->results[i].weight);
}
