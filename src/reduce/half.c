#include "reduce/half.h"

#include "reduce/float_mode.h"
#include "reduce/kernels.h"
#include "reduce/lanes.h"

typedef uint16_t half_lanes __attribute__((vector_size(8)));

#define HALF_SIGN 0x8000

/* An f16 beside a float: the fraction bits that it lacks, and the difference of their biases. */
#define F16_SHIFT 13
#define F16_REBIAS ((127 - 15) << 23)
#define F16_LEAST_NORMAL 0x400

/* These four take and give magnitudes. */

static inline cv_ints widen_f16(cv_ints half)
{
    cv_ints normal = (half << F16_SHIFT) + F16_REBIAS;
    cv_ints subnormal = (cv_ints)(__builtin_convertvector(half, cv_floats) * 0x1p-24F);
    return cv_ints_select(half < F16_LEAST_NORMAL, subnormal, normal) |
           ((half >= CV_F16_INFINITY) & CV_F32_INFINITY);
}

static inline cv_ints round_off(cv_ints bits, int shift)
{
    cv_bits value = (cv_bits)bits;
    return (cv_ints)((value + ((1U << (shift - 1)) - 1) + (value >> shift & 1)) >> shift);
}

static inline cv_ints narrow_f16(cv_ints wide)
{
    /* Floats from 0.5 up are spaced as subnormal f16s are, so the addition does the rounding. */
    const cv_floats one_half = {0.5F, 0.5F, 0.5F, 0.5F};
    cv_ints subnormal = (cv_ints)((cv_floats)wide + one_half) - (cv_ints)one_half;
    cv_ints normal = round_off(wide - F16_REBIAS, F16_SHIFT);
    return cv_ints_select(wide < F16_REBIAS + (F16_LEAST_NORMAL << F16_SHIFT), subnormal, normal);
}

static inline cv_ints narrow(cv_ints wide, bool f16, bool saturate)
{
    int32_t infinity = f16 ? CV_F16_INFINITY : CV_BF16_INFINITY;
    cv_ints ceiling = cv_ints_all(infinity - saturate);
    cv_ints half = f16 ? narrow_f16(wide) : round_off(wide, 16);
    half = cv_ints_select(half > ceiling, ceiling, half);
    return cv_ints_select(wide == CV_F32_INFINITY, cv_ints_all(infinity), half);
}

void cv_half_widen(covey_dtype dtype, void *floats, const void *halves, size_t count)
{
    for (size_t at = 0; at < count; at += CV_LANE_COUNT) {
        half_lanes packed = {0};
        cv_lanes_copy(&packed, (const char *)halves + 2 * at, count - at, 2);
        cv_bits half = __builtin_convertvector(packed, cv_bits), wide = half << 16;
        if (dtype == COVEY_F16)
            wide = (cv_bits)widen_f16((cv_ints)half & (HALF_SIGN - 1)) | (half & HALF_SIGN) << 16;
        cv_floats_store((char *)floats + 4 * at, (cv_floats)wide, count - at);
    }
}

void cv_half_narrow(covey_dtype dtype, void *halves, const void *floats, size_t count,
                    bool saturate)
{
    cv_float_mode callers = cv_float_mode_enter();
    bool f16 = dtype == COVEY_F16;
    for (size_t at = 0; at < count; at += CV_LANE_COUNT) {
        cv_floats value = cv_floats_load((const char *)floats + 4 * at, count - at);
        cv_ints wide = cv_floats_magnitude(value);
        cv_ints half = narrow(wide, f16, saturate) | (((cv_ints)value < 0) & HALF_SIGN);
        half = cv_ints_select(wide > CV_F32_INFINITY, cv_ints_all(f16 ? CV_F16_NAN : CV_BF16_NAN),
                              half);
        half_lanes packed = __builtin_convertvector(half, half_lanes);
        cv_lanes_copy((char *)halves + 2 * at, &packed, count - at, 2);
    }
    cv_float_mode_leave(callers);
}
