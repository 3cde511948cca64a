/* Every element in fewer bits: as a half type, or as a byte that a block's scale multiplies. */
#include <float.h>
#include <math.h>

#include "compress/method.h"
#include "reduce/half.h"
#include "reduce/kernels.h"
#include "reduce/lanes.h"

#define BLOCK CV_RUN_GRAIN

/* ---- Half types ------------------------------------------------------------------------------ */

static size_t half_bytes(const covey_compressor *compressor, size_t count)
{
    (void)compressor;
    return count * sizeof(uint16_t);
}

/* An overflow is kept for later if there is a residual to keep it in, and is else made visible. */
static size_t encode_halves(cv_compression *compression, cv_run run, const float *values,
                            void *encoded)
{
    cv_half_narrow(compression->compressor->wire, encoded, values, run.count,
                   compression->residual != NULL);
    return half_bytes(compression->compressor, run.count);
}

static bool add_halves(cv_compression *compression, cv_run run, const void *encoded, size_t bytes,
                       float *sums)
{
    if (bytes != half_bytes(compression->compressor, run.count))
        return false;
    for (size_t at = 0; at < run.count; at += BLOCK) {
        float wide[BLOCK];
        size_t count = cv_min(run.count - at, BLOCK);
        cv_half_widen(compression->compressor->wire, wide, (const uint16_t *)encoded + at, count);
        cv_floats_add(sums + at, wide, count);
    }
    return true;
}

/* ---- Bytes: each block is its scale, and then a level for each element ----------------------- */

#define TOP_LEVEL 127
#define NOT_FINITE (-128)

typedef int8_t level_lanes __attribute__((vector_size(CV_LANE_COUNT)));

static size_t scaled_bytes(const covey_compressor *compressor, size_t count)
{
    (void)compressor;
    return count + (count + BLOCK - 1) / BLOCK * sizeof(float);
}

static float scale_of(const float *values, size_t count)
{
    cv_ints largest = {0};
    for (size_t at = 0; at < count; at += CV_LANE_COUNT) {
        cv_ints size = cv_floats_magnitude(cv_floats_load(values + at, count - at));
        largest = cv_ints_select((size > largest) & (size < CV_F32_INFINITY), size, largest);
    }
    cv_floats scales = (cv_floats)largest / TOP_LEVEL;
    float scale = FLT_TRUE_MIN;
    for (int lane = 0; lane < CV_LANE_COUNT; lane++)
        scale = scales[lane] > scale ? scales[lane] : scale;
    return isinf(scale * TOP_LEVEL) ? nextafterf(scale, 0) : scale;
}

static void encode_block(const float *values, size_t count, uint8_t *encoded)
{
    /* Adding this leaves a small number, rounded to nearest even, in the low bits. */
    const cv_floats rounder = {0x1.8p23F, 0x1.8p23F, 0x1.8p23F, 0x1.8p23F};
    float scale = scale_of(values, count);
    memcpy(encoded, &scale, sizeof scale);
    for (size_t at = 0; at < count; at += CV_LANE_COUNT) {
        cv_floats value = cv_floats_load(values + at, count - at);
        cv_ints level = (cv_ints)((cv_bits)(value / scale + rounder) - (cv_bits)rounder);

        /* A subnormal scale may have been rounded a long way down. */
        level = cv_ints_select(level > TOP_LEVEL, cv_ints_all(TOP_LEVEL), level);
        level = cv_ints_select(level < -TOP_LEVEL, cv_ints_all(-TOP_LEVEL), level);
        level = cv_ints_select(cv_floats_magnitude(value) < CV_F32_INFINITY, level,
                               cv_ints_all(NOT_FINITE));
        level_lanes packed = __builtin_convertvector(level, level_lanes);
        cv_lanes_copy(encoded + sizeof scale + at, &packed, count - at, 1);
    }
}

static void add_block(const uint8_t *encoded, size_t count, float *sums)
{
    float scale;
    memcpy(&scale, encoded, sizeof scale);
    for (size_t at = 0; at < count; at += CV_LANE_COUNT) {
        size_t left = count - at;
        level_lanes packed = {0};
        cv_lanes_copy(&packed, encoded + sizeof scale + at, left, 1);
        cv_ints level = __builtin_convertvector(packed, cv_ints);
        cv_ints value = (cv_ints)(__builtin_convertvector(level, cv_floats) * scale);
        value = cv_ints_select(level == NOT_FINITE, cv_ints_all(CV_F32_NAN), value);
        cv_floats_store(sums + at, cv_floats_load(sums + at, left) + (cv_floats)value, left);
    }
}

static size_t encode_scaled(cv_compression *compression, cv_run run, const float *values,
                            void *encoded)
{
    for (size_t at = 0; at < run.count; at += BLOCK)
        encode_block(values + at, cv_min(run.count - at, BLOCK),
                     (uint8_t *)encoded + scaled_bytes(compression->compressor, at));
    return scaled_bytes(compression->compressor, run.count);
}

static bool add_scaled(cv_compression *compression, cv_run run, const void *encoded, size_t bytes,
                       float *sums)
{
    if (bytes != scaled_bytes(compression->compressor, run.count))
        return false;
    for (size_t at = 0; at < run.count; at += BLOCK)
        add_block((const uint8_t *)encoded + scaled_bytes(compression->compressor, at),
                  cv_min(run.count - at, BLOCK), sums + at);
    return true;
}

covey_status cv_compressor_narrow(covey_dtype wire, covey_compressor **compressor, cv_error *error)
{
    static const cv_method halves = {.typical_bytes = half_bytes,
                                     .most_bytes = half_bytes,
                                     .encode = encode_halves,
                                     .decode_add = add_halves};
    static const cv_method scaled = {.typical_bytes = scaled_bytes,
                                     .most_bytes = scaled_bytes,
                                     .encode = encode_scaled,
                                     .decode_add = add_scaled};
    if (!cv_dtype_name(wire))
        return cv_fail(error, COVEY_ERR_ARGUMENT, "wire is %d, which is not a type", (int)wire);
    if (wire != COVEY_I8 && !cv_dtype_is_half(wire))
        return cv_fail(error, COVEY_ERR_ARGUMENT, "wire is %s, but must be f16, bf16 or i8",
                       cv_dtype_name(wire));
    covey_compressor model = {.method = wire == COVEY_I8 ? &scaled : &halves, .wire = wire};
    return cv_compressor_create(model, "narrow", compressor, error);
}
