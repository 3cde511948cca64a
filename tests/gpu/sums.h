/* An allreduce of 32-bit words in device memory, on each rank of a job, driven by one thread. */
#ifndef TESTS_GPU_SUMS_H
#define TESTS_GPU_SUMS_H

#include "gpu/rig.h"

typedef struct sums {
    int size;
    size_t bytes;
    int gpus[MOST_MEMBERS];
    uint32_t *input[MOST_MEMBERS];
    uint8_t *data[MOST_MEMBERS];
    covey_request *requests[MOST_MEMBERS];
} sums;

/* `gpus` has a digit for each rank. The inputs are on their way there. */
sums sums_prepare(const char *gpus, size_t bytes);
void sums_start(sums *call, covey_comm *const *ranks);

/* Each waits for every rank's request, and frees the memory. */
void assert_summed(sums *call);
void assert_all_fail(sums *call, covey_status status, const char *part);

/* Until the counter has risen above `floor`; a minute at most. */
void await_above(const atomic_long *counter, long floor);

/* For the tests of the fabric, which has failures of its own. */
int run_fabric(void);
int run_barriers(void);

#endif
