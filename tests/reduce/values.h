/* Elements for the checks, as bits in the low end of a word. */
#ifndef TESTS_REDUCE_VALUES_H
#define TESTS_REDUCE_VALUES_H

#include "reduce/kernels.h"

#define HALF_VALUES 65536

uint64_t element_at(covey_dtype dtype, const void *data, size_t index);
void set_element(covey_dtype dtype, void *data, size_t index, uint64_t bits);

/* Zeros, ones, extremes, subnormals, infinities, NaNs, and values whose sums are ties. */
#define EDGE_VALUES 40
uint64_t edge_value(covey_dtype dtype, size_t index);

/* Advances *seed. */
uint64_t draw(uint64_t *seed);

/* A seeded mix of edge values, values near one, and arbitrary bits. */
void fill(covey_dtype dtype, void *data, size_t count, uint64_t *seed);

/* Describes a failure on stderr, and returns false. */
bool failed(const cv_kernels *kernels, const char *format, ...) CV_PRINTF(2, 3);

#endif
