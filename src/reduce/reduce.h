/*
 * Element types, and the kernels that combine them. Every instruction set gives the bits of the
 * scalar reference, whatever the caller's floating-point mode. There is no state: any thread may
 * call anything.
 */
#ifndef CV_REDUCE_REDUCE_H
#define CV_REDUCE_REDUCE_H

#include <stdbool.h>
#include <string.h>

#include "base/compiler.h"
#include "covey.h"

#define CV_DTYPES (COVEY_C64 + 1)
#define CV_OPS (COVEY_BXOR + 1)

/* These take any value, and give 0, NULL or false for one that is out of range. */
size_t cv_dtype_size(covey_dtype dtype);
const char *cv_dtype_name(covey_dtype dtype);
const char *cv_op_name(covey_op op);
bool cv_op_applies(covey_dtype dtype, covey_op op);

/* One instruction set's kernels. */
typedef struct cv_kernels cv_kernels;

/* The fastest that this processor runs. Slow enough to be worth keeping. */
const cv_kernels *cv_kernels_best(void);
const char *cv_kernels_name(const cv_kernels *kernels);

/*
 * out[i] = a[i] op b[i], for a type and an operation that apply; COVEY_AVG adds. Swapping `a` and
 * `b` gives the same bits. `out` may be `a` or `b`, and no pointer needs any alignment.
 */
void cv_reduce(const cv_kernels *kernels, covey_dtype dtype, covey_op op, void *out, const void *a,
               const void *b, size_t count);

/* copy[i] = total[i] = total[i] op operand[i], in one pass; `copy` may be `operand`. Returns false,
 * and does nothing, if there is no such kernel. */
bool cv_reduce_and_copy(const cv_kernels *kernels, covey_dtype dtype, covey_op op, void *total,
                        const void *operand, void *copy, size_t count);

/* The last step of COVEY_AVG: data[i] /= ranks, with 1 <= ranks <= 65536. */
void cv_divide(const cv_kernels *kernels, covey_dtype dtype, void *data, size_t count, int ranks);

/* A memcpy for pages that are in memory, or in another core's cache. */
void cv_copy_long(const cv_kernels *kernels, void *out, const void *in, size_t bytes);

/* The same at any length. */
static inline void cv_copy_shared(const cv_kernels *kernels, void *out, const void *in,
                                  size_t bytes)
{
    if (bytes >= 4 * CV_KIB)
        cv_copy_long(kernels, out, in, bytes);
    else
        memcpy(out, in, bytes);
}

/* A memcpy whose stores bypass the cache where that pays, for results too large to stay in
 * it. The stores are ordered before any that follow the call. */
void cv_copy_streaming(const cv_kernels *kernels, void *out, const void *in, size_t bytes);

/* A memcpy from memory that this core is going to write next, so that each line travels only once.
 * Returns false, and does nothing, if that gains nothing here. */
bool cv_copy_taking(const cv_kernels *kernels, void *out, const void *in, size_t bytes);

#endif
