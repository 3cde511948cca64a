/* A device's arithmetic gives the bits of the host's kernels, for every type and operation. */
#ifndef TESTS_GPU_ARITHMETIC_H
#define TESTS_GPU_ARITHMETIC_H

#include "covey.h"

/* These work in place on the host's memory, and have finished when they return. */
typedef struct arithmetic {
    void (*reduce)(covey_dtype dtype, covey_op op, void *total, const void *operand, size_t count);
    void (*divide)(covey_dtype dtype, void *data, size_t count, int ranks);
} arithmetic;

/* Returns the number of tests that failed. */
int run_arithmetic(const arithmetic *kernels);

#endif
