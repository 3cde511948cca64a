/*
 * What the timing loop needs from the library that it measures. Only the main thread calls these.
 * A call that fails prints the cause and ends the process.
 */
#ifndef BENCH_ADAPTER_H
#define BENCH_ADAPTER_H

#include <stdbool.h>
#include <stddef.h>

enum {
    ROOT = 0,
    /* Up to here every partial sum is an integer below 2^24, so any order gives the same bits. */
    MAX_RANKS = 128
};

typedef enum operation {
    ALLREDUCE,
    BROADCAST,
    REDUCE,
    SCAN,
    EXSCAN,
    ALLGATHER,
    REDUCE_SCATTER,
    ALLTOALL,
    GATHER,
    SCATTER,
    ALLGATHERV,
    REDUCE_SCATTERV,
    ALLTOALLV,
    GATHERV,
    SCATTERV,
    BARRIER,
    PINGPONG,
    STREAM,
    OPERATIONS
} operation;

typedef enum element {
    F32,
    F16,
    BF16
} element;

/* A block for each rank, in both libraries' types, so that neither converts while it is timed. */
typedef struct blocks {
    size_t counts[MAX_RANKS], offsets[MAX_RANKS];
    int int_counts[MAX_RANKS], int_offsets[MAX_RANKS];
} blocks;

/* The arguments of a call. Every reduction is a sum. */
typedef struct exchange {
    operation op;
    int rank;
    element type; /* only an allreduce may have another than F32, or be in place */
    void *send, *recv;
    size_t count; /* of this rank's own block, in an operation that has blocks */
    blocks parts;
} exchange;

void adapter_start(int *rank, int *size);
void adapter_finish(void);

/* What carries data to the next rank, or "unknown" if the library does not tell. */
const char *adapter_link(void);

/* Memory from the library's own allocator, between the start and the finish. */
void *adapter_alloc(size_t bytes);
void adapter_free(void *data);

void adapter_barrier(void);
void adapter_collective(const exchange *call);
double adapter_max(double mine);
void adapter_send(const float *data, size_t count, int peer);
void adapter_recv(float *data, size_t count, int peer);

#endif
