/* The table of what covey bench can measure. */
#ifndef TOOLS_BENCH_OPERATIONS_H
#define TOOLS_BENCH_OPERATIONS_H

#include "bench/pattern.h"

typedef struct bench_call {
    covey_comm *comm;
    const void *send;
    void *recv;
    size_t count;
    covey_dtype dtype;
    covey_op op;
} bench_call;

typedef struct bench_operation {
    const char *name;
    int min_ranks;
    bool moves_data, reduces, works_in_place;
    int depth; /* calls in flight, each with a part of `recv` to itself */

    covey_status (*repeat)(const bench_call *call, int64_t times);

    /* Adapts the shape of an allreduce's data, and returns whether this rank gets a result. */
    bool (*expect)(pattern_shape *shape);

    /* Bytes that the busiest link must carry, per byte of the message. */
    double (*bus_factor)(int ranks);
} bench_operation;

/* Exits if there is no such operation. */
const bench_operation *bench_operation_find(const char *name);

#endif
