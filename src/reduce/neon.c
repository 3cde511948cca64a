/* The kernels for 64-bit Arm, in the NEON that every such processor has. Any thread. */
#include "reduce/kernels.h"

#if defined(__AARCH64EL__)

#include <arm_neon.h>

#include "reduce/short.h"

#define BLOCK_BYTES 16
#define TARGET
#include "reduce/vector.h"

SHARED block load_part(const char *from, size_t bytes)
{
    return (block)cv_load_short(from, bytes);
}

SHARED void store_part(char *to, block value, size_t bytes)
{
    cv_store_short(to, (cv_words)value, bytes);
}

INLINE widened widen_f16(block value)
{
    float16x8_t halves = (float16x8_t)value;
    return (widened){(f32s)vcvt_f32_f16(vget_low_f16(halves)), (f32s)vcvt_high_f32_f16(halves)};
}

INLINE block narrow_f16(widened value)
{
    float16x4_t first = vcvt_f16_f32((float32x4_t)value.first);
    return (block)vcvt_high_f16_f32(first, (float32x4_t)value.second);
}

INLINE f32s load_f16(const char *from)
{
    return (f32s)vcvt_f32_f16((float16x4_t)vld1_u8((const uint8_t *)from));
}

INLINE void store_f16(char *to, f32s value)
{
    vst1_u8((uint8_t *)to, (uint8x8_t)vcvt_f16_f32((float32x4_t)value));
}

INLINE f32s canonical(f32s value)
{
    i32s is_number = (i32s)vceqq_f32((float32x4_t)value, (float32x4_t)value);
    return (f32s)SELECT(is_number, (i32s)value, CV_F32_NAN);
}

static bool supported(void)
{
    return true;
}

/* Arm's non-temporal stores are only a hint, so it is left to the core to notice a stream. */
static void copy_streaming(void *out, const void *in, size_t bytes)
{
    memcpy(out, in, bytes);
    __asm__ volatile("dmb ishst" : : : "memory");
}

const cv_kernels cv_kernels_neon = {
    .name = "neon",
    .supported = supported,
    .divide = divide,
    .copy_streaming = copy_streaming,
    .combine = CV_COMBINE_TABLE,
};

#endif
