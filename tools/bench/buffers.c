/* Each block has a pattern of its own, picked by who sends it and who receives it. */
#include "bench/buffers.h"

/* Stands for the sender of a block that all contribute to, or the receiver of one that all get. */
#define ANYONE 0

static bool has_blocks(const bench_operation *operation)
{
    return operation->sends_blocks || operation->receives_blocks;
}

/*
 * Uneven blocks are in the ratio 1 : 2 : ... : size. An all-to-all rotates that by the rank, so
 * that two ranks exchange blocks of one length, and a rank's two buffers are divided alike.
 */
size_t buffers_divide(bench_call *call, size_t count)
{
    const bench_operation *operation = call->operation;
    call->count = count;
    if (!has_blocks(operation))
        return count;

    size_t size = (size_t)call->size, total = 0;
    size_t turn = operation->sends_blocks && operation->receives_blocks ? (size_t)call->rank : 0;
    size_t share = count / (operation->uneven ? size * (size + 1) / 2 : size);
    for (size_t rank = 0; rank < size; rank++) {
        call->counts[rank] = operation->uneven ? share * ((rank + turn) % size + 1) : share;
        call->offsets[rank] = total;
        total += call->counts[rank];
    }
    call->count = call->counts[call->rank];
    return total;
}

static void *element(const bench_call *call, void *buffer, size_t index)
{
    return (char *)buffer + index * covey_dtype_size(call->dtype);
}

void buffers_overlay(bench_call *call)
{
    const bench_operation *operation = call->operation;
    call->send = call->recv;
    if (operation->receives_blocks && !operation->sends_blocks)
        call->send = element(call, call->recv, call->offsets[call->rank]);
    if (operation->sends_blocks && !operation->receives_blocks)
        call->recv = element(call, call->send, call->offsets[call->rank]);
}

static void make_pattern(const bench_call *call, uint64_t seed, int from, int to, size_t count,
                         pattern *data)
{
    const bench_operation *operation = call->operation;
    uint64_t size = (uint64_t)call->size;
    seed = seed * size + (uint64_t)(operation->reduces ? ANYONE : from);
    seed = seed * size + (uint64_t)(operation->sends_blocks ? to : ANYONE);

    /* A copy is a reduction over one rank. */
    pattern_shape shape = {call->dtype, call->op, 0, 1, count, seed, 0};
    if (operation->reduces) {
        shape.rank = call->rank;
        shape.size = call->size;
    }
    if (operation->sources == FROM_LOWER_AND_SELF)
        shape.prefix = call->rank + 1;
    if (operation->sources == FROM_LOWER) /* rank 0 gets no result, but needs a scan's input */
        shape.prefix = call->rank ? call->rank : 1;
    pattern_init(data, &shape);
}

static int result_count(const bench_call *call)
{
    const bench_operation *operation = call->operation;
    if (operation->receivers == TO_NONE ||
        (operation->receivers == TO_ROOT && call->rank != call->root) ||
        (operation->receivers == TO_RANK_1 && call->rank != 1) ||
        (operation->sources == FROM_LOWER && call->rank == 0))
        return 0;
    return operation->receives_blocks ? call->size : bench_depth(operation);
}

/* Makes the pattern of one block of this rank's result, and returns where that block lies. */
static void *find_result(const bench_call *call, uint64_t seed, int index, pattern *data)
{
    const bench_operation *operation = call->operation;
    if (operation->receives_blocks) {
        make_pattern(call, seed, index, call->rank, call->counts[index], data);
        return element(call, call->recv, call->offsets[index]);
    }
    int previous = (call->rank + call->size - 1) % call->size;
    int from = operation->sources == FROM_PREVIOUS ? previous : call->root;
    make_pattern(call, seed, from, call->rank, call->count, data);
    return element(call, call->recv, (size_t)index * call->count);
}

void buffers_load(const bench_call *call, uint64_t seed, pattern *data)
{
    const bench_operation *operation = call->operation;
    for (int i = 0; i < result_count(call); i++)
        pattern_poison(data, find_result(call, seed, i, data));
    if (operation->sources == FROM_ROOT && call->rank != call->root)
        return;

    if (operation->sends_blocks) {
        for (int to = 0; to < call->size; to++) {
            make_pattern(call, seed, call->rank, to, call->counts[to], data);
            pattern_fill(data, element(call, call->send, call->offsets[to]));
        }
        return;
    }
    /* A broadcast has only the one buffer. */
    make_pattern(call, seed, call->rank, ANYONE, call->count, data);
    pattern_fill(data, operation->sources == FROM_ROOT ? call->recv : call->send);
}

uint64_t buffers_count_wrong(const bench_call *call, uint64_t seed, pattern *data)
{
    uint64_t wrong = 0;
    for (int i = 0; i < result_count(call); i++)
        wrong += pattern_count_wrong(data, find_result(call, seed, i, data));
    return wrong;
}
