/* A series of allreduces on one job, in unaligned buffers between guard bytes. Running it checks
 * every byte of every rank's `send` and `recv`, and empties it. Main thread only. */
#ifndef TESTS_API_BATCH_H
#define TESTS_API_BATCH_H

#include "api/job.h"

typedef struct batch {
    const job *team;
    rng generator;
    struct trial *trials;
    size_t count;
} batch;

batch batch_on(const job *team, uint64_t seed);

/* Whether it is in place is drawn for each rank. */
void batch_add(batch *series, covey_dtype dtype, covey_op op, size_t count);

/* One blocking call after another, on a thread for each rank. */
void batch_run_blocking(batch *series);

/* All as requests at once, which are waited for last first. */
void batch_start(batch *series);
void batch_finish(batch *series);
void batch_run_overlapping(batch *series);

/* One small allreduce and one that is too large to be sent eagerly. */
void assert_job_reduces(const job *team);

#endif
