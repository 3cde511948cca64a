/*
 * What the kernels do to one element. It is C that nvcc and the host's compiler both take, and uses
 * only integers and correctly rounded +, * and /. So a test on the host can show that it gives the
 * bits of src/reduce.
 *
 * Half types compute in a float, and are then rounded again. For a sum or a product that is as good
 * as rounding once, since a float has more than twice their precision.
 */
#ifndef CV_DEVICE_CUDA_ARITHMETIC_H
#define CV_DEVICE_CUDA_ARITHMETIC_H

#include <stdbool.h>
#include <string.h>

#include "covey.h"

#ifdef __CUDACC__
#define CV_ELEMENTWISE static __device__ __forceinline__
#else
#define CV_ELEMENTWISE static inline
#endif

/* ---- Floats, to and from their bits ---------------------------------------------------------- */

CV_ELEMENTWISE float cv_f32_value(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

CV_ELEMENTWISE uint32_t cv_f32_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return (bits & 0x7fffffffU) > 0x7f800000U ? 0x7fc00000U : bits;
}

CV_ELEMENTWISE double cv_f64_value(uint64_t bits)
{
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

CV_ELEMENTWISE uint64_t cv_f64_bits(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits << 1 > 0x7ff0000000000000U << 1 ? 0x7ff8000000000000U : bits;
}

/* Drops `shift` bits, to nearest even. */
CV_ELEMENTWISE uint32_t cv_round_off(uint32_t bits, int shift)
{
    return (bits + (1U << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
}

CV_ELEMENTWISE float cv_half_value(covey_dtype dtype, uint32_t bits)
{
    uint32_t sign = (bits & 0x8000U) << 16, magnitude = bits & 0x7fffU;
    if (dtype == COVEY_BF16)
        return cv_f32_value(bits << 16);
    if (magnitude >= 0x7c00U)
        return cv_f32_value(sign | 0x7f800000U | magnitude << 13);
    if (magnitude < 0x400U)
        return cv_f32_value(sign | cv_f32_bits((float)magnitude * cv_f32_value(103U << 23)));
    return cv_f32_value(sign | ((magnitude << 13) + (112U << 23)));
}

CV_ELEMENTWISE uint16_t cv_half_bits(covey_dtype dtype, float value)
{
    uint32_t bits = cv_f32_bits(value), sign = bits >> 16 & 0x8000U, magnitude = bits & 0x7fffffffU;
    if (dtype == COVEY_BF16)
        return (uint16_t)cv_round_off(bits, 16);
    if (magnitude > 0x7f800000U)
        return 0x7e00U;
    /* Floats from 0.5 up are spaced as subnormal f16s are, so the addition does the rounding. */
    if (magnitude < 113U << 23)
        return (uint16_t)(sign | (cv_f32_bits(cv_f32_value(magnitude) + 0.5F) - (126U << 23)));
    uint32_t rounded = cv_round_off(magnitude - (112U << 23), 13);
    return (uint16_t)(sign | (rounded < 0x7c00U ? rounded : 0x7c00U));
}

/* ---- Two values ------------------------------------------------------------------------------ */

/* Of the bits of two floats of any width: NaN wins, and -0 is below +0. */
CV_ELEMENTWISE uint64_t cv_extreme(covey_op op, uint64_t x, uint64_t y, uint64_t sign,
                                   uint64_t infinity)
{
    if ((x & (sign - 1)) > infinity || (y & (sign - 1)) > infinity)
        return infinity | ((infinity >> 1) & ~infinity);
    bool x_is_less = (x | y) & sign ? x > y : x < y;
    return x_is_less == (op == COVEY_MIN) ? x : y;
}

CV_ELEMENTWISE uint16_t cv_combine_half(covey_dtype dtype, covey_op op, uint16_t x, uint16_t y)
{
    if (op == COVEY_MIN || op == COVEY_MAX)
        return (uint16_t)cv_extreme(op, x, y, 0x8000U, dtype == COVEY_F16 ? 0x7c00U : 0x7f80U);
    float a = cv_half_value(dtype, x), b = cv_half_value(dtype, y);
    return cv_half_bits(dtype, op == COVEY_PROD ? a * b : a + b);
}

CV_ELEMENTWISE uint32_t cv_combine_f32(covey_op op, uint32_t x, uint32_t y)
{
    if (op == COVEY_MIN || op == COVEY_MAX)
        return (uint32_t)cv_extreme(op, x, y, 0x80000000U, 0x7f800000U);
    float a = cv_f32_value(x), b = cv_f32_value(y);
    return cv_f32_bits(op == COVEY_PROD ? a * b : a + b);
}

CV_ELEMENTWISE uint64_t cv_combine_f64(covey_op op, uint64_t x, uint64_t y)
{
    if (op == COVEY_MIN || op == COVEY_MAX)
        return cv_extreme(op, x, y, 0x8000000000000000U, 0x7ff0000000000000U);
    double a = cv_f64_value(x), b = cv_f64_value(y);
    return cv_f64_bits(op == COVEY_PROD ? a * b : a + b);
}

CV_ELEMENTWISE void cv_combine_c64(covey_op op, uint32_t *x, const uint32_t *y)
{
    float a = cv_f32_value(x[0]), b = cv_f32_value(x[1]);
    float c = cv_f32_value(y[0]), d = cv_f32_value(y[1]);
    x[0] = cv_f32_bits(op == COVEY_PROD ? a * c - b * d : a + c);
    x[1] = cv_f32_bits(op == COVEY_PROD ? a * d + b * c : b + d);
}

/* `sign` is the sign bit, or 0 for an unsigned type. */
CV_ELEMENTWISE uint64_t cv_combine_integer(covey_op op, uint64_t x, uint64_t y, uint64_t sign)
{
    switch (op) {
    case COVEY_PROD:
        return x * y;
    case COVEY_MIN:
    case COVEY_MAX:
        return ((x ^ sign) < (y ^ sign)) == (op == COVEY_MIN) ? x : y;
    case COVEY_BAND:
        return x & y;
    case COVEY_BOR:
        return x | y;
    case COVEY_BXOR:
        return x ^ y;
    default:
        return x + y;
    }
}

/* ---- Element `i` ----------------------------------------------------------------------------- */

// NOLINTBEGIN(bugprone-macro-parentheses): `type` is one
#define CV_AT(type, data) ((type *)(data))[i]
#define CV_COMBINE_INTEGER(type, is_signed)                                                        \
    CV_AT(type, total) =                                                                           \
        (type)cv_combine_integer(op, CV_AT(type, total), CV_AT(const type, operand),               \
                                 (uint64_t)(is_signed) << (8 * sizeof(type) - 1))
// NOLINTEND(bugprone-macro-parentheses)

CV_ELEMENTWISE void cv_element_reduce(covey_dtype dtype, covey_op op, void *total,
                                      const void *operand, size_t i)
{
    switch (dtype) {
    case COVEY_BOOL:
        CV_AT(uint8_t, total) = cv_combine_integer(op, CV_AT(uint8_t, total) != 0,
                                                   CV_AT(const uint8_t, operand) != 0, 0) != 0;
        break;
    case COVEY_I8:
    case COVEY_U8:
        CV_COMBINE_INTEGER(uint8_t, dtype == COVEY_I8);
        break;
    case COVEY_I16:
    case COVEY_U16:
        CV_COMBINE_INTEGER(uint16_t, dtype == COVEY_I16);
        break;
    case COVEY_I32:
    case COVEY_U32:
        CV_COMBINE_INTEGER(uint32_t, dtype == COVEY_I32);
        break;
    case COVEY_I64:
    case COVEY_U64:
        CV_COMBINE_INTEGER(uint64_t, dtype == COVEY_I64);
        break;
    case COVEY_F16:
    case COVEY_BF16:
        CV_AT(uint16_t, total) =
            cv_combine_half(dtype, op, CV_AT(uint16_t, total), CV_AT(const uint16_t, operand));
        break;
    case COVEY_F32:
        CV_AT(uint32_t, total) =
            cv_combine_f32(op, CV_AT(uint32_t, total), CV_AT(const uint32_t, operand));
        break;
    case COVEY_F64:
        CV_AT(uint64_t, total) =
            cv_combine_f64(op, CV_AT(uint64_t, total), CV_AT(const uint64_t, operand));
        break;
    case COVEY_C64:
        cv_combine_c64(op, (uint32_t *)total + 2 * i, (const uint32_t *)operand + 2 * i);
        break;
    }
}

CV_ELEMENTWISE uint32_t cv_divide_f32(uint32_t bits, int ranks)
{
    return cv_f32_bits(cv_f32_value(bits) / (float)ranks);
}

/* A divisor may have more bits than a half type, so a float's rounding could make a false tie.
 * Where it was inexact, the float is moved to its odd neighbour, which is never one. */
CV_ELEMENTWISE uint16_t cv_divide_half(covey_dtype dtype, uint16_t bits, int ranks)
{
    double exact = (double)cv_half_value(dtype, bits) / (double)ranks;
    float nearest = (float)exact;
    uint32_t wide = cv_f32_bits(nearest);
    uint64_t size = cv_f64_bits(exact) << 1, rounded_size = cv_f64_bits(nearest) << 1;
    if (rounded_size != size)
        wide = (wide - (rounded_size > size)) | 1;
    return cv_half_bits(dtype, cv_f32_value(wide));
}

CV_ELEMENTWISE void cv_element_divide(covey_dtype dtype, void *data, size_t i, int ranks)
{
    switch (dtype) {
    case COVEY_BOOL:
        break;
    case COVEY_I8:
        CV_AT(int8_t, data) = (int8_t)(CV_AT(int8_t, data) / ranks);
        break;
    case COVEY_U8:
        CV_AT(uint8_t, data) = (uint8_t)(CV_AT(uint8_t, data) / ranks);
        break;
    case COVEY_I16:
        CV_AT(int16_t, data) = (int16_t)(CV_AT(int16_t, data) / ranks);
        break;
    case COVEY_U16:
        CV_AT(uint16_t, data) = (uint16_t)(CV_AT(uint16_t, data) / ranks);
        break;
    case COVEY_I32:
        CV_AT(int32_t, data) /= ranks;
        break;
    case COVEY_U32:
        CV_AT(uint32_t, data) /= (uint32_t)ranks;
        break;
    case COVEY_I64:
        CV_AT(int64_t, data) /= ranks;
        break;
    case COVEY_U64:
        CV_AT(uint64_t, data) /= (uint64_t)ranks;
        break;
    case COVEY_F16:
    case COVEY_BF16:
        CV_AT(uint16_t, data) = cv_divide_half(dtype, CV_AT(uint16_t, data), ranks);
        break;
    case COVEY_F32:
        CV_AT(uint32_t, data) = cv_divide_f32(CV_AT(uint32_t, data), ranks);
        break;
    case COVEY_F64:
        CV_AT(uint64_t, data) = cv_f64_bits(cv_f64_value(CV_AT(uint64_t, data)) / (double)ranks);
        break;
    case COVEY_C64:
        for (size_t part = 2 * i; part < 2 * i + 2; part++)
            ((uint32_t *)data)[part] = cv_divide_f32(((uint32_t *)data)[part], ranks);
        break;
    }
}

#endif
