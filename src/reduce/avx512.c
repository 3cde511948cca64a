/* The kernels for x86-64 with AVX-512 F, BW and DQ. Any thread. */
#include "reduce/kernels.h"

#if defined(__x86_64__)

#include <immintrin.h>

#include "reduce/short.h"
#include "reduce/x86.h"

#define BLOCK_BYTES 64
#define TARGET __attribute__((target("avx512f,avx512bw,avx512dq,prfchw")))
#define OWN_TO_BF16
#include "reduce/vector.h"

INLINE __mmask64 first_lanes(size_t count)
{
    return ((__mmask64)1 << count) - 1;
}

/*
 * A masked access can pull in the next cache line, and is not forwarded from a store to a load.
 * The shortest reductions are the ones that would notice, so they use plain words.
 */
SHARED block load_part(const char *from, size_t bytes)
{
    if (bytes <= sizeof(cv_words))
        return (block)_mm512_zextsi128_si512((__m128i)cv_load_short(from, bytes));
    return (block)_mm512_maskz_loadu_epi8(first_lanes(bytes), from);
}

SHARED void store_part(char *to, block value, size_t bytes)
{
    if (bytes <= sizeof(cv_words))
        cv_store_short(to, (cv_words)_mm512_castsi512_si128((__m512i)value), bytes);
    else
        _mm512_mask_storeu_epi8(to, first_lanes(bytes), (__m512i)value);
}

INLINE widened widen_f16(block value)
{
    return (widened){_mm512_cvtph_ps(_mm512_castsi512_si256((__m512i)value)),
                     _mm512_cvtph_ps(_mm512_extracti64x4_epi64((__m512i)value, 1))};
}

INLINE block narrow_f16(widened value)
{
    __m256i first = _mm512_cvtps_ph(value.first, _MM_FROUND_TO_NEAREST_INT);
    __m256i second = _mm512_cvtps_ph(value.second, _MM_FROUND_TO_NEAREST_INT);
    return (block)_mm512_inserti64x4(_mm512_castsi256_si512(first), second, 1);
}

INLINE f32s load_f16(const char *from)
{
    return _mm512_cvtph_ps(_mm256_loadu_si256((const void *)from));
}

INLINE void store_f16(char *to, f32s value)
{
    _mm256_storeu_si256((void *)to, _mm512_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
}

/* The table has a digit for each class of value: 0, for the two of NaN, takes the first operand. */
INLINE f32s canonical(f32s value)
{
    return _mm512_fixupimm_ps((f32s)_mm512_set1_epi32(CV_F32_NAN), value,
                              _mm512_set1_epi32(0x11111100), 0);
}

/* With masks, it is quicker to round all lanes at once, after they are split into two halves. */
INLINE block to_bf16(widened value)
{
    u32s first = (u32s)canonical(value.first), second = (u32s)canonical(value.second);
    __m512i kept = (__m512i)(first >> 16 | (second & 0xffff0000));
    u16s dropped = (u16s)((first & 0xffff) | second << 16);
    /* An odd lane's tie becomes more than a half. */
    __mmask32 up = _mm512_cmpgt_epu16_mask((__m512i)(dropped | ((u16s)kept & 1)),
                                           _mm512_set1_epi16(INT16_MIN));
    return (block)_mm512_mask_add_epi16(kept, up, kept, _mm512_set1_epi16(1));
}

INLINE void fetch_to_write(const void *data, size_t at, size_t bytes)
{
    if (at + AHEAD < bytes)
        __builtin_prefetch((const char *)data + at + AHEAD / 2, 1);
}

INLINE void copy_blocks(void *out, const void *in, size_t bytes, bool taking)
{
    size_t at = cv_min(-(uintptr_t)out % BLOCK_BYTES, bytes);
    memcpy(out, in, at);
    for (; at + BLOCK_BYTES <= bytes; at += BLOCK_BYTES) {
        if (taking) {
            fetch_to_write(in, at, bytes);
            fetch_to_write(out, at, bytes);
        } else {
            fetch_ahead(out, in, out, at, bytes);
        }
        store((char *)out + at, load((const char *)in + at));
    }
    memcpy((char *)out + at, (const char *)in + at, bytes - at);
}

static TARGET void copy_ahead(void *out, const void *in, size_t bytes)
{
    copy_blocks(out, in, bytes, false);
}

static TARGET void copy_taking(void *out, const void *in, size_t bytes)
{
    copy_blocks(out, in, bytes, true);
}

#define WITH_COPY(sum, on_blocks)                                                                  \
    static TARGET void sum##_and_copy(void *total, const void *operand, void *copy, size_t bytes)  \
    {                                                                                              \
        char *kept = total, *also = copy;                                                          \
        const char *added = operand;                                                               \
        size_t at = 0;                                                                             \
        for (; at + BLOCK_BYTES <= bytes; at += BLOCK_BYTES) {                                     \
            fetch_ahead(kept, added, kept, at, bytes);                                             \
            fetch_to_write(also, at, bytes);                                                       \
            block result = on_blocks(load(kept + at), load(added + at));                           \
            store(kept + at, result);                                                              \
            store(also + at, result);                                                              \
        }                                                                                          \
        sum(kept + at, kept + at, added + at, bytes - at);                                         \
        memcpy(also + at, kept + at, bytes - at);                                                  \
    }

WITH_COPY(sum_f16, sum_f16_in_registers_block)
WITH_COPY(sum_bf16, sum_bf16_block)
WITH_COPY(sum_f32, sum_f32_block)
WITH_COPY(sum_f64, sum_f64_block)

/* On these, streamed stores are slower than plain ones, and memcpy waits for each page. */
const cv_kernels cv_kernels_skylake = {
    .name = "avx512-skylake",
    .supported = cv_x86_is_skylake_server,
    .divide = divide,
    .copy_long = copy_ahead,
    .copy_streaming = copy_ahead,
    .copy_taking = copy_taking,
    .sum_and_copy = {[COVEY_F16] = sum_f16_and_copy,
                     [COVEY_BF16] = sum_bf16_and_copy,
                     [COVEY_F32] = sum_f32_and_copy,
                     [COVEY_F64] = sum_f64_and_copy},
    .combine = CV_COMBINE_TABLE,
};

const cv_kernels cv_kernels_avx512 = {
    .name = "avx512",
    .supported = cv_x86_has_avx512,
    .divide = divide,
    .copy_streaming = cv_x86_copy_streaming,
    .combine = CV_COMBINE_TABLE,
};

#endif
