/* The table of what covey bench can measure. */
#ifndef TOOLS_BENCH_OPERATIONS_H
#define TOOLS_BENCH_OPERATIONS_H

#include "bench/pattern.h"

typedef struct bench_operation bench_operation;

typedef struct bench_call {
    const bench_operation *operation;
    covey_comm *comm;
    int rank, size, root;
    void *send, *recv;
    size_t count;             /* of this rank's own block, where there are blocks */
    size_t *counts, *offsets; /* of each rank's block */
    covey_dtype dtype;
    covey_op op;
} bench_call;

/* Whose inputs make up a rank's result. */
typedef enum bench_sources {
    FROM_ALL,
    FROM_ROOT,
    FROM_PREVIOUS, /* in a ring */
    FROM_LOWER,
    FROM_LOWER_AND_SELF
} bench_sources;

typedef enum bench_receivers {
    TO_ALL,
    TO_ROOT,
    TO_RANK_1,
    TO_NONE
} bench_receivers;

struct bench_operation {
    const char *name;
    bench_sources sources;
    bench_receivers receivers;
    bool reduces, works_in_place;
    bool sends_blocks, receives_blocks; /* that buffer has a block for each rank */
    bool uneven;                        /* the blocks differ in length */

    /* One blocking call; NULL for the stream of sends. */
    covey_status (*call)(const bench_call *call);

    /* Bytes that the busiest link must carry, per byte of the message. */
    double (*bus_factor)(int ranks);
};

/* Exits if there is no such operation. */
const bench_operation *bench_operation_find(const char *name);

bool bench_moves_data(const bench_operation *operation);
bool bench_has_root(const bench_operation *operation);
int bench_min_ranks(const bench_operation *operation);

/* Calls in flight, each with a part of `recv` to itself. */
int bench_depth(const bench_operation *operation);

covey_status bench_repeat(const bench_call *call, int64_t times);

#endif
