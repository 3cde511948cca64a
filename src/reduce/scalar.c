/*
 * The reference kernels, which define every result. They are written to be plainly right, and
 * share no arithmetic with the vector kernels that are tested against them. Any thread.
 *
 * Every float type computes in double. For a sum or a product, rounding to double and then to a
 * type with under half its precision gives what rounding once would. So it does for a quotient,
 * since the divisor has at most 16 bits.
 */
#include <math.h>
#include <string.h>

#include "reduce/kernels.h"

/* ---- Floats, to and from their bits ---------------------------------------------------------- */

static double from_f64(uint64_t bits)
{
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static uint64_t to_f64(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return isnan(value) ? CV_F64_NAN : bits;
}

static float from_f32(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static uint32_t to_f32(double value)
{
    float rounded = (float)value;
    uint32_t bits;
    memcpy(&bits, &rounded, sizeof bits);
    return isnan(value) ? CV_F32_NAN : bits;
}

static double power_of_two(int exponent)
{
    return from_f64((uint64_t)(exponent + 1023) << 52);
}

static double from_bf16(uint16_t bits)
{
    return from_f32((uint32_t)bits << 16);
}

static double from_f16(uint16_t bits)
{
    int exponent = (bits >> 10) & 0x1f;
    int fraction = bits & 0x3ff;
    double sign = bits & 0x8000 ? -1 : 1;
    if (exponent == 0x1f)
        return fraction ? NAN : sign * INFINITY;
    if (exponent == 0)
        return sign * fraction * power_of_two(-24);
    return sign * (0x400 + fraction) * power_of_two(exponent - 25);
}

/* Rounds a number to a 16-bit format whose normal values start at 2^least_exponent. */
static uint16_t to_half(double value, int fraction_bits, int least_exponent, uint16_t infinity)
{
    uint16_t sign = signbit(value) ? 0x8000 : 0;
    if (isinf(value))
        return sign | infinity;
    int exponent = (int)(to_f64(fabs(value)) >> 52) - 1023;
    if (exponent < least_exponent)
        exponent = least_exponent;
    uint64_t significand = (uint64_t)rint(fabs(value) * power_of_two(fraction_bits - exponent));
    /* The significand's leading one, and any carry from rounding, add to the exponent field. */
    uint64_t magnitude = ((uint64_t)(exponent - least_exponent) << fraction_bits) + significand;
    return sign | (uint16_t)cv_min(magnitude, infinity);
}

static uint16_t to_f16(double value)
{
    return isnan(value) ? CV_F16_NAN : to_half(value, 10, -14, CV_F16_INFINITY);
}

static uint16_t to_bf16(double value)
{
    return isnan(value) ? CV_BF16_NAN : to_half(value, 7, -126, CV_BF16_INFINITY);
}

/* ---- Combining ------------------------------------------------------------------------------- */

static double minimum(double x, double y)
{
    if (isnan(x) || isnan(y))
        return NAN;
    if (x == y)
        return signbit(x) ? x : y;
    return x < y ? x : y;
}

static double maximum(double x, double y)
{
    return -minimum(-x, -y);
}

typedef struct c64 {
    uint32_t real, imaginary;
} c64;

/* The schoolbook formula, with each of its six steps rounded to 32 bits. */
static c64 multiply_c64(c64 x, c64 y)
{
    float real_real = from_f32(x.real) * from_f32(y.real);
    float real_imaginary = from_f32(x.real) * from_f32(y.imaginary);
    float imaginary_real = from_f32(x.imaginary) * from_f32(y.real);
    float imaginary_imaginary = from_f32(x.imaginary) * from_f32(y.imaginary);
    return (c64){to_f32((double)real_real - imaginary_imaginary),
                 to_f32((double)real_imaginary + imaginary_real)};
}

/* Defines the kernel that stores `result`, an expression in the elements x and y. */
#define KERNEL(name, type, result)                                                                 \
    static void name(void *out, const void *a, const void *b, size_t bytes)                        \
    {                                                                                              \
        for (size_t at = 0; at < bytes; at += sizeof(type)) {                                      \
            type x, y;                                                                             \
            memcpy(&x, (const char *)a + at, sizeof x);                                            \
            memcpy(&y, (const char *)b + at, sizeof y);                                            \
            x = (result);                                                                          \
            memcpy((char *)out + at, &x, sizeof x);                                                \
        }                                                                                          \
    }

#define INTEGER_KERNELS(bits)                                                                      \
    KERNEL(sum_u##bits, uint##bits##_t, (uint64_t)x + y)                                           \
    KERNEL(prod_u##bits, uint##bits##_t, ((uint64_t)x) * y)                                        \
    KERNEL(min_u##bits, uint##bits##_t, x < y ? x : y)                                             \
    KERNEL(max_u##bits, uint##bits##_t, x > y ? x : y)                                             \
    KERNEL(min_i##bits, int##bits##_t, x < y ? x : y)                                              \
    KERNEL(max_i##bits, int##bits##_t, x > y ? x : y)

#define FLOAT_KERNELS(name, type)                                                                  \
    KERNEL(sum_##name, type, to_##name((double)from_##name(x) + from_##name(y)))                   \
    KERNEL(prod_##name, type, to_##name((double)from_##name(x) * from_##name(y)))                  \
    KERNEL(min_##name, type, to_##name(minimum(from_##name(x), from_##name(y))))                   \
    KERNEL(max_##name, type, to_##name(maximum(from_##name(x), from_##name(y))))

KERNEL(and_bool, uint8_t, (x && y))
KERNEL(or_bool, uint8_t, (x || y))
KERNEL(xor_bool, uint8_t, (!x != !y))
KERNEL(and_bits, uint8_t, (x & y))
KERNEL(or_bits, uint8_t, (x | y))
KERNEL(xor_bits, uint8_t, (x ^ y))
INTEGER_KERNELS(8)
INTEGER_KERNELS(16)
INTEGER_KERNELS(32)
INTEGER_KERNELS(64)
FLOAT_KERNELS(f16, uint16_t)
FLOAT_KERNELS(bf16, uint16_t)
FLOAT_KERNELS(f32, uint32_t)
FLOAT_KERNELS(f64, uint64_t)
KERNEL(prod_c64, c64, multiply_c64(x, y))

/* ---- Dividing -------------------------------------------------------------------------------- */

/* Defines the loop that stores `result`, an expression in the element x and in `ranks`. */
#define DIVIDER(name, type, result)                                                                \
    static void name(char *data, size_t bytes, int ranks)                                          \
    {                                                                                              \
        for (size_t at = 0; at < bytes; at += sizeof(type)) {                                      \
            type x;                                                                                \
            memcpy(&x, data + at, sizeof x);                                                       \
            x = (type)(result);                                                                    \
            memcpy(data + at, &x, sizeof x);                                                       \
        }                                                                                          \
    }

/* C divides the narrow integers as int, so `ranks` need not fit them. */
DIVIDER(divide_i8, int8_t, x / ranks)
DIVIDER(divide_i16, int16_t, x / ranks)
DIVIDER(divide_i32, int32_t, x / ranks)
DIVIDER(divide_i64, int64_t, x / ranks)
DIVIDER(divide_u8, uint8_t, x / ranks)
DIVIDER(divide_u16, uint16_t, x / ranks)
DIVIDER(divide_u32, uint32_t, x / (unsigned)ranks)
DIVIDER(divide_u64, uint64_t, x / (unsigned)ranks)
DIVIDER(divide_f16, uint16_t, to_f16(from_f16(x) / ranks))
DIVIDER(divide_bf16, uint16_t, to_bf16(from_bf16(x) / ranks))
DIVIDER(divide_f32, uint32_t, to_f32((double)from_f32(x) / ranks))
DIVIDER(divide_f64, uint64_t, to_f64(from_f64(x) / ranks))

static void divide(covey_dtype dtype, void *data, size_t bytes, int ranks)
{
    static void (*const dividers[CV_DTYPES])(char *data, size_t bytes, int ranks) = {
        [COVEY_I8] = divide_i8,     [COVEY_I16] = divide_i16, [COVEY_I32] = divide_i32,
        [COVEY_I64] = divide_i64,   [COVEY_U8] = divide_u8,   [COVEY_U16] = divide_u16,
        [COVEY_U32] = divide_u32,   [COVEY_U64] = divide_u64, [COVEY_F16] = divide_f16,
        [COVEY_BF16] = divide_bf16, [COVEY_F32] = divide_f32, [COVEY_F64] = divide_f64,
        [COVEY_C64] = divide_f32,
    };
    dividers[dtype](data, bytes, ranks);
}

/* ---- The set --------------------------------------------------------------------------------- */

static bool supported(void)
{
    return true;
}

static void copy(void *out, const void *in, size_t bytes)
{
    memcpy(out, in, bytes);
}

const cv_kernels cv_kernels_scalar = {
    .name = "scalar",
    .supported = supported,
    .divide = divide,
    .copy_streaming = copy,
    .combine = CV_COMBINE_TABLE,
};
