/* Results that follow from IEEE 754 and two's complement, and owe nothing to the scalar set. */
#include <inttypes.h>
#include <math.h>

#include "checks.h"
#include "values.h"

/* Enough to fill whole blocks of every set and leave a tail. */
#define COPIES 67

#define MINUS(magnitude) (0 - (uint64_t)(magnitude))
#define C64(real, imaginary) ((uint64_t)(imaginary) << 32 | (real))

typedef struct known_result {
    covey_dtype dtype;
    covey_op op;
    uint64_t a, b, result;
} known_result;

static const known_result results[] = {
    {COVEY_I8, COVEY_SUM, 127, 1, 0x80},
    {COVEY_I8, COVEY_PROD, 0x80, 0xff, 0x80},
    {COVEY_I16, COVEY_SUM, 0x7fff, 0x7fff, 0xfffe},
    {COVEY_U16, COVEY_PROD, 0xffff, 0xffff, 1},
    {COVEY_I32, COVEY_SUM, INT32_MAX, 1, 0x80000000},
    {COVEY_I32, COVEY_PROD, 0x10001, 0x10001, 0x20001},
    {COVEY_I64, COVEY_SUM, INT64_MAX, 1, 0x8000000000000000},
    {COVEY_U64, COVEY_PROD, 0x100000003, 0x200000005, 0xb0000000f},

    {COVEY_F16, COVEY_SUM, 0x3c00, 0x1000, 0x3c00},  /* 1 + 2^-11: a tie, down to even */
    {COVEY_F16, COVEY_SUM, 0x3c01, 0x1000, 0x3c02},  /* A tie, up to even */
    {COVEY_F16, COVEY_SUM, 0x3c00, 0x1001, 0x3c01},  /* Just over a tie */
    {COVEY_F16, COVEY_SUM, 0x7bff, 0x4bff, 0x7bff},  /* 65504 + 15.99 */
    {COVEY_F16, COVEY_SUM, 0x7bff, 0x4c00, 0x7c00},  /* 65504 + 16 overflows */
    {COVEY_F16, COVEY_SUM, 0x03ff, 0x0001, 0x0400},  /* Subnormals carry into a normal */
    {COVEY_F16, COVEY_PROD, 0x0001, 0x3800, 0x0000}, /* Half the least value ties to zero */
    {COVEY_F16, COVEY_PROD, 0x8003, 0x3800, 0x8002},

    {COVEY_BF16, COVEY_SUM, 0x3f80, 0x3b80, 0x3f80}, /* 1 + 2^-8, and the same cases */
    {COVEY_BF16, COVEY_SUM, 0x3f81, 0x3b80, 0x3f82},
    {COVEY_BF16, COVEY_SUM, 0x3f80, 0x3b81, 0x3f81},
    {COVEY_BF16, COVEY_SUM, 0x7f7f, 0x7aff, 0x7f7f},
    {COVEY_BF16, COVEY_SUM, 0x7f7f, 0x7b00, 0x7f80},
    {COVEY_BF16, COVEY_SUM, 0x007f, 0x0001, 0x0080},
    {COVEY_BF16, COVEY_PROD, 0x0001, 0x3f00, 0x0000},
    {COVEY_BF16, COVEY_PROD, 0x8003, 0x3f00, 0x8002},

    {COVEY_F32, COVEY_SUM, 0x3f800000, 0x33800000, 0x3f800000}, /* 1 + 2^-24 */
    {COVEY_F32, COVEY_SUM, 0x3f800001, 0x33800000, 0x3f800002},
    {COVEY_F32, COVEY_SUM, 0x007fffff, 0x00000001, 0x00800000},
    {COVEY_F32, COVEY_PROD, 0x80000003, 0x3f000000, 0x80000002},

    /* 0.1 + 0.2 = 0.30000000000000004 */
    {COVEY_F64, COVEY_SUM, 0x3fb999999999999a, 0x3fc999999999999a, 0x3fd3333333333334},
    {COVEY_F64, COVEY_SUM, 0x3ff0000000000000, 0x3ca0000000000000, 0x3ff0000000000000},
    {COVEY_F64, COVEY_PROD, 3, 0x3fe0000000000000, 2},

    /* 1 + 2i and 3 + 4i give 4 + 6i and -5 + 10i. */
    {COVEY_C64, COVEY_SUM, C64(0x3f800000, 0x40000000), C64(0x40400000, 0x40800000),
     C64(0x40800000, 0x40c00000)},
    {COVEY_C64, COVEY_AVG, C64(0x3f800000, 0x40000000), C64(0x40400000, 0x40800000),
     C64(0x40800000, 0x40c00000)},
    {COVEY_C64, COVEY_PROD, C64(0x3f800000, 0x40000000), C64(0x40400000, 0x40800000),
     C64(0xc0a00000, 0x41200000)},
    /* (t + ti)^2 with t = 1 + 2^-12. A fused multiply-add would leave 2^-24 in the real part. */
    {COVEY_C64, COVEY_PROD, C64(0x3f800800, 0x3f800800), C64(0x3f800800, 0x3f800800),
     C64(0, 0x40001000)},
    {COVEY_C64, COVEY_SUM, C64(0x3f800000, 0xff800001), C64(0, 0), C64(0x3f800000, 0x7fc00000)},
    {COVEY_C64, COVEY_PROD, C64(0xffc00123, 0), C64(0x3f800000, 0), C64(0x7fc00000, 0x7fc00000)},
};

static bool all_are(const cv_kernels *kernels, covey_dtype dtype, const void *data, uint64_t bits)
{
    uint64_t expected = element_at(dtype, &bits, 0);
    for (size_t i = 0; i < COPIES; i++) {
        uint64_t got = element_at(dtype, data, i);
        if (got != expected)
            return failed(kernels, "element %zu is %#" PRIx64 ", not %#" PRIx64, i, got, expected);
    }
    return true;
}

static bool gives(const cv_kernels *kernels, covey_dtype dtype, covey_op op, uint64_t x, uint64_t y,
                  uint64_t result)
{
    uint64_t a[COPIES], b[COPIES], out[COPIES];
    for (size_t i = 0; i < COPIES; i++) {
        set_element(dtype, a, i, i % 2 ? x : y);
        set_element(dtype, b, i, i % 2 ? y : x);
    }
    cv_reduce(kernels, dtype, op, out, a, b, COPIES);
    return all_are(kernels, dtype, out, result) ||
           failed(kernels, "in the %s %s of %#" PRIx64 " and %#" PRIx64, cv_dtype_name(dtype),
                  cv_op_name(op), x, y);
}

static bool booleans_are_right(const cv_kernels *kernels, uint64_t x, uint64_t y)
{
    const covey_dtype dtype = COVEY_BOOL;
    unsigned trues = (x > 0) + (y > 0);
    return gives(kernels, dtype, COVEY_SUM, x, y, trues > 0) &&
           gives(kernels, dtype, COVEY_MAX, x, y, trues > 0) &&
           gives(kernels, dtype, COVEY_BOR, x, y, trues > 0) &&
           gives(kernels, dtype, COVEY_PROD, x, y, trues == 2) &&
           gives(kernels, dtype, COVEY_MIN, x, y, trues == 2) &&
           gives(kernels, dtype, COVEY_BAND, x, y, trues == 2) &&
           gives(kernels, dtype, COVEY_BXOR, x, y, trues == 1);
}

/* -6 is ...11111010, so a kernel of the wrong width or sign shows. */
static bool integers_are_right(const cv_kernels *kernels, covey_dtype dtype)
{
    bool is_signed = dtype <= COVEY_I64;
    return gives(kernels, dtype, COVEY_SUM, MINUS(6), 12, 6) &&
           gives(kernels, dtype, COVEY_AVG, MINUS(6), 12, 6) &&
           gives(kernels, dtype, COVEY_PROD, MINUS(6), 12, MINUS(72)) &&
           gives(kernels, dtype, COVEY_MIN, MINUS(6), 12, is_signed ? MINUS(6) : 12) &&
           gives(kernels, dtype, COVEY_MAX, MINUS(6), 12, is_signed ? 12 : MINUS(6)) &&
           gives(kernels, dtype, COVEY_BAND, MINUS(6), 12, 8) &&
           gives(kernels, dtype, COVEY_BOR, MINUS(6), 12, MINUS(2)) &&
           gives(kernels, dtype, COVEY_BXOR, MINUS(6), 12, MINUS(10));
}

typedef struct float_type {
    covey_dtype dtype;
    uint64_t minus, two, three, five, six, infinity, nan;
} float_type;

static const float_type float_types[] = {
    {COVEY_F16, 0x8000, 0x4000, 0x4200, 0x4500, 0x4600, 0x7c00, 0x7e00},
    {COVEY_BF16, 0x8000, 0x4000, 0x4040, 0x40a0, 0x40c0, 0x7f80, 0x7fc0},
    {COVEY_F32, 0x80000000, 0x40000000, 0x40400000, 0x40a00000, 0x40c00000, 0x7f800000, 0x7fc00000},
    {COVEY_F64, 0x8000000000000000, 0x4000000000000000, 0x4008000000000000, 0x4014000000000000,
     0x4018000000000000, 0x7ff0000000000000, 0x7ff8000000000000},
};

static bool floats_are_right(const cv_kernels *kernels, const float_type *type)
{
    covey_dtype dtype = type->dtype;
    uint64_t minus = type->minus, two = type->two, three = type->three, infinity = type->infinity;
    for (covey_op op = COVEY_SUM; op <= COVEY_AVG; op++) {
        if (!gives(kernels, dtype, op, infinity + 1, two, type->nan) ||
            !gives(kernels, dtype, op, UINT64_MAX, minus | infinity, type->nan))
            return false;
    }
    return gives(kernels, dtype, COVEY_SUM, two, three, type->five) &&
           gives(kernels, dtype, COVEY_AVG, two, three, type->five) &&
           gives(kernels, dtype, COVEY_SUM, two, minus | two, 0) &&
           gives(kernels, dtype, COVEY_SUM, minus, minus, minus) &&
           gives(kernels, dtype, COVEY_SUM, infinity, minus | infinity, type->nan) &&
           gives(kernels, dtype, COVEY_PROD, minus | two, three, minus | type->six) &&
           gives(kernels, dtype, COVEY_PROD, infinity - 1, two, infinity) &&
           gives(kernels, dtype, COVEY_PROD, infinity, 0, type->nan) &&
           gives(kernels, dtype, COVEY_MIN, two, three, two) &&
           gives(kernels, dtype, COVEY_MAX, two, infinity, infinity) &&
           gives(kernels, dtype, COVEY_MIN, minus | two, minus | three, minus | three) &&
           gives(kernels, dtype, COVEY_MAX, minus | two, minus | three, minus | two) &&
           gives(kernels, dtype, COVEY_MIN, minus, 0, minus) &&
           gives(kernels, dtype, COVEY_MAX, minus, 0, 0) &&
           gives(kernels, dtype, COVEY_MAX, 1, 2, 2);
}

bool check_known_results(const cv_kernels *kernels)
{
    bool ok = booleans_are_right(kernels, 0, 0) && booleans_are_right(kernels, 0, 0x80) &&
              booleans_are_right(kernels, 1, 2) && booleans_are_right(kernels, 0x80, 0x80);
    for (covey_dtype dtype = COVEY_I8; ok && dtype <= COVEY_U64; dtype++)
        ok = integers_are_right(kernels, dtype);
    for (size_t i = 0; ok && i < CV_COUNT_OF(float_types); i++)
        ok = floats_are_right(kernels, &float_types[i]);
    for (size_t i = 0; ok && i < CV_COUNT_OF(results); i++) {
        const known_result *row = &results[i];
        ok = gives(kernels, row->dtype, row->op, row->a, row->b, row->result);
    }
    return ok;
}

/* ---- Quotients ------------------------------------------------------------------------------- */

static const struct {
    covey_dtype dtype;
    int ranks;
    uint64_t sum, result;
} quotients[] = {
    {COVEY_I8, 2, MINUS(7), MINUS(3)},
    {COVEY_I8, 128, MINUS(128), MINUS(1)},
    {COVEY_I8, 255, 100, 0},
    {COVEY_U8, 2, 255, 127},
    {COVEY_U8, 256, 255, 0},
    {COVEY_I16, 32768, MINUS(32768), MINUS(1)},
    {COVEY_I16, 65535, 32767, 0},
    {COVEY_U16, 65535, 65535, 1},
    {COVEY_U16, 65536, 65535, 0},
    {COVEY_I32, 3, MINUS(2147483648), MINUS(715827882)},
    {COVEY_U32, 65536, UINT32_MAX, 65535},
    {COVEY_I64, 10, MINUS(INT64_MAX), MINUS(922337203685477580)},
    {COVEY_U64, 3, UINT64_MAX, 0x5555555555555555},
    {COVEY_F16, 3, 0x3c00, 0x3555},
    {COVEY_F16, 8195, 0x7956, 0x4555}, /* 43712 / 8195 is under a tie, but its float is on it. */
    {COVEY_F16, 1, 0xfc01, 0x7e00},
    {COVEY_BF16, 3, 0x3f80, 0x3eab},
    {COVEY_BF16, 1, 0xffff, 0x7fc0},
    {COVEY_F32, 3, 0x3f800000, 0x3eaaaaab},
    {COVEY_F32, 41, 0x42240000, 0x3f800000}, /* 41 times the float nearest 1/41 is not 1. */
    {COVEY_F32, 2, 0x80000001, 0x80000000},
    {COVEY_F32, 1, 0xff800001, 0x7fc00000},
    {COVEY_F64, 10, 0x3ff0000000000000, 0x3fb999999999999a},
    {COVEY_F64, 49, 0x4048800000000000, 0x3ff0000000000000}, /* Likewise 49, for a double. */
    {COVEY_F64, 1, UINT64_MAX, 0x7ff8000000000000},
    {COVEY_C64, 2, C64(0x40800000, 0xc0c00000), C64(0x40000000, 0xc0400000)},
};

bool check_known_quotients(const cv_kernels *kernels)
{
    for (size_t row = 0; row < CV_COUNT_OF(quotients); row++) {
        covey_dtype dtype = quotients[row].dtype;
        uint64_t data[COPIES];
        for (size_t i = 0; i < COPIES; i++)
            set_element(dtype, data, i, quotients[row].sum);
        cv_divide(kernels, dtype, data, COPIES, quotients[row].ranks);
        if (!all_are(kernels, dtype, data, quotients[row].result))
            return failed(kernels, "in the %s quotient of %#" PRIx64 " by %d", cv_dtype_name(dtype),
                          quotients[row].sum, quotients[row].ranks);
    }
    return true;
}

/* ---- Rounding, from its definition ----------------------------------------------------------- */

/* Infinity's bits are read as the next power of two, which is how IEEE 754 rounds to it. */
static double half_magnitude(covey_dtype dtype, unsigned bits)
{
    int fraction_bits = dtype == COVEY_F16 ? 10 : 7;
    int least_step = dtype == COVEY_F16 ? -24 : -133;
    int binade = bits >> fraction_bits ? (int)(bits >> fraction_bits) - 1 : 0;
    return ldexp(bits - ((unsigned)binade << fraction_bits), least_step + binade);
}

/* Whether `bits` is dividend / divisor, rounded. Nothing here is inexact in a double. */
static bool is_nearest(const float_type *type, unsigned bits, double dividend, int divisor)
{
    double value = half_magnitude(type->dtype, bits);
    double low = bits == 0 ? 0 : (value + half_magnitude(type->dtype, bits - 1)) / 2 * divisor;
    double high = (value + half_magnitude(type->dtype, bits + 1)) / 2 * divisor;
    if (bits >= type->infinity)
        return bits == type->infinity && dividend >= low;
    return bits % 2 ? low < dividend && dividend < high : low <= dividend && dividend <= high;
}

static uint16_t finite_halves[HALF_VALUES / 2], factors[HALF_VALUES / 2], answers[HALF_VALUES / 2];

static bool products_are_nearest(const cv_kernels *kernels, const float_type *type)
{
    uint64_t seed = 1;
    for (size_t i = 0; i < type->infinity; i++)
        factors[i] = draw(&seed) % type->infinity;
    cv_reduce(kernels, type->dtype, COVEY_PROD, answers, finite_halves, factors, type->infinity);
    for (unsigned i = 0; i < type->infinity; i++) {
        double product = half_magnitude(type->dtype, i) * half_magnitude(type->dtype, factors[i]);
        if (!is_nearest(type, answers[i], product, 1))
            return failed(kernels, "%s %#x * %#x is not %#x", cv_dtype_name(type->dtype), i,
                          factors[i], answers[i]);
    }
    return true;
}

static bool quotients_are_nearest(const cv_kernels *kernels, const float_type *type, int ranks)
{
    for (size_t i = 0; i < type->infinity; i++)
        answers[i] = finite_halves[i];
    cv_divide(kernels, type->dtype, answers, type->infinity, ranks);
    for (unsigned i = 0; i < type->infinity; i++) {
        if (!is_nearest(type, answers[i], half_magnitude(type->dtype, i), ranks))
            return failed(kernels, "%s %#x / %d is not %#x", cv_dtype_name(type->dtype), i, ranks,
                          answers[i]);
    }
    return true;
}

bool check_halves_round_to_nearest(const cv_kernels *kernels)
{
    /* An f16 that is divided as a float by 8195, 65009 or 65025 can round wrongly. */
    static const int ranks[] = {1, 2, 3, 6, 8191, 8192, 8195, 65009, 65025, 65535, 65536};
    for (size_t i = 0; i < CV_COUNT_OF(finite_halves); i++)
        finite_halves[i] = (uint16_t)i;
    for (const float_type *type = float_types; type->dtype != COVEY_F32; type++) {
        if (!products_are_nearest(kernels, type))
            return false;
        for (size_t i = 0; i < CV_COUNT_OF(ranks); i++) {
            if (!quotients_are_nearest(kernels, type, ranks[i]))
                return false;
        }
    }
    return true;
}
