/*
 * Between 32-bit floats and COVEY_F16 or COVEY_BF16, whatever the caller's floating-point mode. The
 * two buffers must not overlap, and need no alignment. Any thread.
 */
#ifndef CV_REDUCE_HALF_H
#define CV_REDUCE_HALF_H

#include "reduce/reduce.h"

static inline bool cv_dtype_is_half(covey_dtype dtype)
{
    return dtype == COVEY_F16 || dtype == COVEY_BF16;
}

void cv_half_widen(covey_dtype dtype, void *floats, const void *halves, size_t count);

/* Rounds to nearest even, and gives the canonical NaN. A finite value that is too large becomes
 * infinite, or with `saturate` the type's largest. */
void cv_half_narrow(covey_dtype dtype, void *halves, const void *floats, size_t count,
                    bool saturate);

#endif
