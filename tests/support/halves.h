/* The half types by plain arithmetic on doubles, which shares nothing with the library's. */
#ifndef TESTS_SUPPORT_HALVES_H
#define TESTS_SUPPORT_HALVES_H

#include <math.h>

#include "covey.h"

static inline int half_fraction_bits(covey_dtype dtype)
{
    return dtype == COVEY_F16 ? 10 : 7;
}

static inline int half_bias(covey_dtype dtype)
{
    return dtype == COVEY_F16 ? 15 : 127;
}

static inline float half_value(covey_dtype dtype, uint16_t bits)
{
    int width = half_fraction_bits(dtype), bias = half_bias(dtype);
    int exponent = (bits & 0x7fff) >> width, fraction = bits & ((1 << width) - 1);
    double size = ldexp(fraction, 1 - bias - width);
    if (exponent == 2 * bias + 1)
        size = fraction ? NAN : INFINITY;
    else if (exponent > 0)
        size = ldexp(fraction + (1 << width), exponent - bias - width);
    return (float)(bits & 0x8000 ? -size : size);
}

/* The nearest value of the type, or of two the even one. */
static inline float half_rounded(covey_dtype dtype, float value)
{
    if (value == 0 || !isfinite(value))
        return value;
    int bias = half_bias(dtype), exponent = ilogbf(value) < 1 - bias ? 1 - bias : ilogbf(value);
    double spacing = ldexp(1, exponent - half_fraction_bits(dtype));
    double rounded = rint(value / spacing) * spacing;
    return fabs(rounded) >= ldexp(1, bias + 1) ? copysignf(INFINITY, value) : (float)rounded;
}

#endif
