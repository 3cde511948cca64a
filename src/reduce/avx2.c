/* The kernels for x86-64 with AVX2 and F16C. Any thread. */
#include "reduce/kernels.h"

#if defined(__x86_64__)

#include <immintrin.h>

#include "reduce/short.h"
#include "reduce/x86.h"

#define BLOCK_BYTES 32
#define TARGET __attribute__((target("avx2,f16c")))
#include "reduce/vector.h"

SHARED block load_part(const char *from, size_t bytes)
{
    cv_words low = cv_load_short(from, bytes);
    cv_words high = bytes > 16 ? cv_load_short(from + 16, bytes - 16) : (cv_words){0};
    return (block)_mm256_set_m128i((__m128i)high, (__m128i)low);
}

SHARED void store_part(char *to, block value, size_t bytes)
{
    cv_store_short(to, (cv_words)_mm256_castsi256_si128((__m256i)value), bytes);
    if (bytes > 16)
        cv_store_short(to + 16, (cv_words)_mm256_extracti128_si256((__m256i)value, 1), bytes - 16);
}

INLINE widened widen_f16(block value)
{
    return (widened){_mm256_cvtph_ps(_mm256_castsi256_si128((__m256i)value)),
                     _mm256_cvtph_ps(_mm256_extracti128_si256((__m256i)value, 1))};
}

INLINE block narrow_f16(widened value)
{
    return (block)_mm256_set_m128i(_mm256_cvtps_ph(value.second, _MM_FROUND_TO_NEAREST_INT),
                                   _mm256_cvtps_ph(value.first, _MM_FROUND_TO_NEAREST_INT));
}

INLINE f32s load_f16(const char *from)
{
    return _mm256_cvtph_ps(_mm_loadu_si128((const void *)from));
}

INLINE void store_f16(char *to, f32s value)
{
    _mm_storeu_si128((void *)to, _mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
}

INLINE f32s canonical(f32s value)
{
    return _mm256_blendv_ps(value, (f32s)_mm256_set1_epi32(CV_F32_NAN),
                            _mm256_cmp_ps(value, value, _CMP_UNORD_Q));
}

const cv_kernels cv_kernels_avx2 = {
    .name = "avx2",
    .supported = cv_x86_has_avx2,
    .divide = divide,
    .copy_streaming = cv_x86_copy_streaming,
    .combine = CV_COMBINE_TABLE,
};

#endif
