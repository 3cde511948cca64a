/*
 * The vector kernels, written once in the compiler's vector extensions. Each instruction set's file
 * includes this, having defined
 *
 *   BLOCK_BYTES   the width of its registers, and
 *   TARGET        the attribute that lets a function use them,
 *
 * and then defines the primitives that are declared below; with OWN_TO_BF16, to_bf16 too. Any
 * thread.
 */
#ifndef CV_REDUCE_VECTOR_H
#define CV_REDUCE_VECTOR_H

#include <string.h>

#include "reduce/kernels.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the first of two lanes is the low one");

#define VECTOR __attribute__((vector_size(BLOCK_BYTES)))
#define INLINE static inline __attribute__((always_inline)) TARGET
#define SHARED static __attribute__((noinline)) TARGET /* By the kernels, to keep them small. */

/* A cast between these keeps the bits. A comparison gives lanes of all ones or all zeros. */
typedef uint8_t block VECTOR;
typedef uint8_t u8s VECTOR;
typedef uint16_t u16s VECTOR;
typedef uint32_t u32s VECTOR;
typedef uint64_t u64s VECTOR;
typedef int8_t i8s VECTOR;
typedef int16_t i16s VECTOR;
typedef int32_t i32s VECTOR;
typedef int64_t i64s VECTOR;
typedef float f32s VECTOR;
typedef double f64s VECTOR;

/* A block of a half type, widened. */
typedef struct widened {
    f32s first, second;
} widened;

/* ---- Primitives ------------------------------------------------------------------------------ */

/* These touch only `bytes` bytes, with 0 < bytes < BLOCK_BYTES. The other lanes load as zero. */
SHARED block load_part(const char *from, size_t bytes);
SHARED void store_part(char *to, block value, size_t bytes);

/* Narrowing rounds to nearest even, and may give any NaN for a NaN. */
INLINE widened widen_f16(block value);
INLINE block narrow_f16(widened value);

/* The same for half a block in memory, which takes no shuffle. CV_F32_NAN gives CV_F16_NAN. */
INLINE f32s load_f16(const char *from);
INLINE void store_f16(char *to, f32s value);

/* Changes every NaN to CV_F32_NAN, and nothing else: processors differ in which NaN they make. */
INLINE f32s canonical(f32s value);

/* ---- Walking memory -------------------------------------------------------------------------- */

typedef block block_fn(block x, block y);

INLINE block load(const char *from)
{
    block value;
    memcpy(&value, from, sizeof value);
    return value;
}

INLINE void store(char *to, block value)
{
    memcpy(to, &value, sizeof value);
}

/* Operands are mostly in memory or in another core's cache, and the processor's own prefetcher
 * stops at each page. Where a block is a cache line, asking costs little. Lines past the end are
 * left alone, since others may be using them. One that is to be written is asked for only once. */
#define AHEAD 2048

INLINE void fetch_ahead(const char *out, const char *a, const char *b, size_t at, size_t bytes)
{
    if (BLOCK_BYTES == 64 && at + AHEAD < bytes) {
        __builtin_prefetch(a + at + AHEAD, 0, 2);
        if (b != out)
            __builtin_prefetch(b + at + AHEAD, 0, 2);
        __builtin_prefetch(out + at + AHEAD / 2, 1);
    }
}

/* `op` is a constant in every caller, so it is inlined too. */
INLINE void combine(block_fn *op, char *out, const char *a, const char *b, size_t bytes)
{
    size_t at = 0;
    for (; at + BLOCK_BYTES <= bytes; at += BLOCK_BYTES) {
        fetch_ahead(out, a, b, at, bytes);
        store(out + at, op(load(a + at), load(b + at)));
    }
    size_t rest = bytes - at;
    if (rest > 0)
        store_part(out + at, op(load_part(a + at, rest), load_part(b + at, rest)), rest);
}

/* As combine, in place and with the same second operand throughout. */
INLINE void update(block_fn *op, char *data, block operand, size_t bytes)
{
    size_t at = 0;
    for (; at + BLOCK_BYTES <= bytes; at += BLOCK_BYTES)
        store(data + at, op(load(data + at), operand));
    size_t rest = bytes - at;
    if (rest > 0)
        store_part(data + at, op(load_part(data + at, rest), operand), rest);
}

/* Defines the kernel that stores `result`, an expression in x and y, which are `lanes`. */
#define KERNEL(name, lanes, result)                                                                \
    static inline TARGET block name##_block(block a, block b)                                      \
    {                                                                                              \
        lanes x = (lanes)a, y = (lanes)b;                                                          \
        return (block)(result);                                                                    \
    }                                                                                              \
    static TARGET void name(void *out, const void *a, const void *b, size_t bytes)                 \
    {                                                                                              \
        combine(name##_block, out, a, b, bytes);                                                   \
    }

/* What `mask ? yes : no` would be, if C had it for vectors. */
#define SELECT(mask, yes, no) (((mask) & (yes)) | (~(mask) & (no)))

/* ---- Booleans and integers ------------------------------------------------------------------- */

KERNEL(and_bool, i8s, (x != 0) & (y != 0) & 1)
KERNEL(or_bool, i8s, ((x | y) != 0) & 1)
KERNEL(xor_bool, i8s, ((x != 0) ^ (y != 0)) & 1)
KERNEL(and_bits, u64s, (x & y))
KERNEL(or_bits, u64s, (x | y))
KERNEL(xor_bits, u64s, (x ^ y))

#define INTEGER_KERNELS(bits)                                                                      \
    KERNEL(sum_u##bits, u##bits##s, (x + y))                                                       \
    KERNEL(prod_u##bits, u##bits##s, (x * y))                                                      \
    KERNEL(min_u##bits, u##bits##s, SELECT((u##bits##s)(x < y), x, y))                             \
    KERNEL(max_u##bits, u##bits##s, SELECT((u##bits##s)(x > y), x, y))                             \
    KERNEL(min_i##bits, i##bits##s, SELECT(x < y, x, y))                                           \
    KERNEL(max_i##bits, i##bits##s, SELECT(x > y, x, y))

INTEGER_KERNELS(8)
INTEGER_KERNELS(16)
INTEGER_KERNELS(32)
INTEGER_KERNELS(64)

/* ---- Minimum and maximum of floats ----------------------------------------------------------- */

/*
 * Floats order as their bits do when read as signed integers, but backwards if both are negative.
 * That puts -0 below +0, and spares the half types a conversion.
 */
#define BELOW(x, y) (((x) < (y)) ^ (((x) & (y)) < 0))
#define IS_NAN(x, bits, infinity) (((x)&INT##bits##_MAX) > (infinity))

#define ORDER_KERNELS(type, bits, infinity, nan)                                                   \
    INLINE i##bits##s pick_##type(i##bits##s mask, i##bits##s x, i##bits##s y)                     \
    {                                                                                              \
        i##bits##s unordered = IS_NAN(x, bits, infinity) | IS_NAN(y, bits, infinity);              \
        return SELECT(unordered, nan, SELECT(mask, x, y));                                         \
    }                                                                                              \
    KERNEL(min_##type, i##bits##s, pick_##type(BELOW(x, y), x, y))                                 \
    KERNEL(max_##type, i##bits##s, pick_##type(BELOW(y, x), x, y))

ORDER_KERNELS(f16, 16, CV_F16_INFINITY, CV_F16_NAN)
ORDER_KERNELS(bf16, 16, CV_BF16_INFINITY, CV_BF16_NAN)
ORDER_KERNELS(f32, 32, CV_F32_INFINITY, CV_F32_NAN)
ORDER_KERNELS(f64, 64, CV_F64_INFINITY, CV_F64_NAN)

/* ---- Arithmetic on floats -------------------------------------------------------------------- */

/* Each to_TYPE gives a result's final bits. */
INLINE block to_f32(f32s value)
{
    return (block)canonical(value);
}

INLINE block to_f64(f64s value)
{
    i64s is_nan = value != value; /* NOLINT(misc-redundant-expression) */
    return (block)SELECT(is_nan, CV_F64_NAN, (i64s)value);
}

INLINE block to_f16(widened value)
{
    i16s bits = (i16s)narrow_f16(value);
    return (block)SELECT(IS_NAN(bits, 16, CV_F16_INFINITY), CV_F16_NAN, bits);
}

/* Splitting into even and odd lanes needs no shuffle. */
INLINE widened widen_bf16(block value)
{
    return (widened){(f32s)((u32s)value << 16), (f32s)((u32s)value & 0xffff0000)};
}

#ifdef OWN_TO_BF16
INLINE block to_bf16(widened value);
#else
/*
 * Rounds to nearest even in the upper 16 bits; x86's own instruction would flush subnormals. A NaN
 * cannot carry: it is the processor's default or an operand, and both have 16 low bits of zero.
 */
INLINE u32s round_bf16(f32s value)
{
    u32s bits = (u32s)value;
    return bits + 0x7fff + ((bits >> 16) & 1);
}

INLINE block to_bf16(widened value)
{
    i16s bits = (i16s)(round_bf16(value.first) >> 16 | (round_bf16(value.second) & 0xffff0000));
    return (block)SELECT(IS_NAN(bits, 16, CV_BF16_INFINITY), CV_BF16_NAN, bits);
}
#endif

/* A float has over twice a half type's precision, so these two may round twice. */
INLINE widened add(widened x, widened y)
{
    return (widened){x.first + y.first, x.second + y.second};
}

INLINE widened multiply(widened x, widened y)
{
    return (widened){x.first * y.first, x.second * y.second};
}

/* With x = a + bi and y = c + di, the lanes get a*c - b*d and a*d + b*c. */
INLINE f32s multiply_c64(u64s x, u64s y)
{
    u64s a_a = x << 32 | (x & UINT32_MAX);
    u64s b_b = x >> 32 | (x & ~(uint64_t)UINT32_MAX);
    u64s minus_d_c = (y >> 32 | y << 32) ^ 0x80000000;
    return (f32s)a_a * (f32s)y + (f32s)b_b * (f32s)minus_d_c;
}

KERNEL(sum_f16_in_registers, block, to_f16(add(widen_f16(x), widen_f16(y))))
KERNEL(prod_f16, block, to_f16(multiply(widen_f16(x), widen_f16(y))))
KERNEL(sum_bf16, block, to_bf16(add(widen_bf16(x), widen_bf16(y))))
KERNEL(prod_bf16, block, to_bf16(multiply(widen_bf16(x), widen_bf16(y))))
KERNEL(sum_f32, f32s, to_f32((x + y)))
KERNEL(prod_f32, f32s, to_f32((x * y)))
KERNEL(sum_f64, f64s, to_f64((x + y)))
KERNEL(prod_f64, f64s, to_f64((x * y)))
KERNEL(prod_c64, u64s, to_f32(multiply_c64(x, y)))

/* The most used of those are bound by their conversions, so it pays to spare the shuffles. */
static TARGET void sum_f16(void *out, const void *a, const void *b, size_t bytes)
{
    char *to = out;
    const char *x = a, *y = b;
    size_t at = 0;
    for (; at + BLOCK_BYTES <= bytes; at += BLOCK_BYTES) {
        size_t half = at + BLOCK_BYTES / 2;
        fetch_ahead(to, x, y, at, bytes);
        f32s first = load_f16(x + at) + load_f16(y + at);
        f32s second = load_f16(x + half) + load_f16(y + half);
        store_f16(to + at, canonical(first));
        store_f16(to + half, canonical(second));
    }
    if (at < bytes)
        sum_f16_in_registers(to + at, x + at, y + at, bytes - at);
}

/* ---- Dividing -------------------------------------------------------------------------------- */

/*
 * A quotient that is not itself midway between two values of a half type is at least 1/ranks of
 * half their spacing from there. Rounding to float moves it by at most 2^-13 of that for f16, and
 * 2^-16 for bf16. So beyond this many ranks, an f16 could land on a tie and then round wrongly.
 */
#define F16_RANKS_MAX 8192

INLINE widened divide_widened(widened x, block divisor)
{
    return (widened){x.first / (f32s)divisor, x.second / (f32s)divisor};
}

static inline TARGET block divide_f16(block x, block divisor)
{
    return to_f16(divide_widened(widen_f16(x), divisor));
}

static inline TARGET block divide_bf16(block x, block divisor)
{
    return to_bf16(divide_widened(widen_bf16(x), divisor));
}

static inline TARGET block divide_f32(block x, block divisor)
{
    return to_f32((f32s)x / (f32s)divisor);
}

static inline TARGET block divide_f64(block x, block divisor)
{
    return to_f64((f64s)x / (f64s)divisor);
}

/* Integers are left to the scalar set: no vector unit here divides them. */
static TARGET void divide(covey_dtype dtype, void *data, size_t bytes, int ranks)
{
    block as_floats = (block)((f32s){0} + (float)ranks);
    if (dtype == COVEY_F32 || dtype == COVEY_C64)
        update(divide_f32, data, as_floats, bytes);
    else if (dtype == COVEY_BF16)
        update(divide_bf16, data, as_floats, bytes);
    else if (dtype == COVEY_F16 && ranks <= F16_RANKS_MAX)
        update(divide_f16, data, as_floats, bytes);
    else if (dtype == COVEY_F64)
        update(divide_f64, data, (block)((f64s){0} + (double)ranks), bytes);
    else
        cv_kernels_scalar.divide(dtype, data, bytes, ranks);
}

#endif
