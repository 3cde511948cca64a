/*
 * Four floats at a time, in the registers that every 64-bit processor has. For loops that memory or
 * a link bounds, where choosing an instruction set would gain little. Any thread.
 */
#ifndef CV_REDUCE_LANES_H
#define CV_REDUCE_LANES_H

#include <stdbool.h>
#include <string.h>

#include "base/compiler.h"

#define CV_LANE_COUNT 4

/* A cast between these keeps the bits. A comparison gives lanes of all ones or all zeros. */
typedef float cv_floats __attribute__((vector_size(16)));
typedef int32_t cv_ints __attribute__((vector_size(16)));
typedef uint32_t cv_bits __attribute__((vector_size(16)));

#define CV_MAGNITUDE 0x7fffffff

/* Copies one vector's worth of `size`-byte elements, or the `left` that remain if they are fewer.
 */
static inline void cv_lanes_copy(void *to, const void *from, size_t left, size_t size)
{
    if (CV_UNLIKELY(left < CV_LANE_COUNT))
        memcpy(to, from, left * size);
    else
        memcpy(to, from, CV_LANE_COUNT * size);
}

/* Lanes past the end load as zero. */
static inline cv_floats cv_floats_load(const void *from, size_t left)
{
    cv_floats whole, part = {0};
    if (CV_UNLIKELY(left < CV_LANE_COUNT)) {
        memcpy(&part, from, left * sizeof(float));
        return part;
    }
    memcpy(&whole, from, sizeof whole);
    return whole;
}

static inline void cv_floats_store(void *to, cv_floats value, size_t left)
{
    cv_lanes_copy(to, &value, left, sizeof(float));
}

static inline cv_ints cv_ints_all(int32_t value)
{
    return (cv_ints){value, value, value, value};
}

static inline cv_ints cv_ints_select(cv_ints mask, cv_ints yes, cv_ints no)
{
    return (mask & yes) | (~mask & no);
}

/* These order as the magnitudes do, with every NaN above infinity. */
static inline cv_ints cv_floats_magnitude(cv_floats value)
{
    return (cv_ints)value & CV_MAGNITUDE;
}

/* Bit i is the sign of lane i. */
static inline unsigned cv_ints_signs(cv_ints lanes)
{
#ifdef __SSE__
    return (unsigned)__builtin_ia32_movmskps((cv_floats)lanes);
#else
    cv_ints bits = (lanes >> 31) & (cv_ints){1, 2, 4, 8};
    return (unsigned)(bits[0] | bits[1] | bits[2] | bits[3]);
#endif
}

/* For a pass over more than a cache holds: the processor's own prefetcher stops at each page. */
static inline void cv_floats_fetch_ahead(const float *values, size_t left)
{
    const size_t ahead = 512;
    if (left > ahead)
        __builtin_prefetch(values + ahead, 0, 2);
}

#endif
