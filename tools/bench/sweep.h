/* One rank's part in a benchmark: it joins the job, then times and checks each size. */
#ifndef TOOLS_BENCH_SWEEP_H
#define TOOLS_BENCH_SWEEP_H

#include "bench/operations.h"

#define SWEEP_MAX_SIZES 256
#define SWEEP_MAX_KINDS 256
#define SWEEP_EVERY_ROOT (-1)

typedef struct sweep_kind {
    covey_dtype dtype;
    covey_op op;
} sweep_kind;

/* Every kind is measured at every size. All ranks must have the same plan. */
typedef struct sweep_plan {
    const bench_operation *operation;
    sweep_kind kinds[SWEEP_MAX_KINDS];
    size_t sizes[SWEEP_MAX_SIZES];
    size_t kind_count, size_count;
    int root;
    int64_t warmup;
    int64_t iterations; /* 0: as many as fill a few hundredths of a second */
    bool json;
} sweep_plan;

/* Returns the exit status. */
int sweep_run(const sweep_plan *plan);

#endif
