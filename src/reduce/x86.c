/* Feature detection and the streaming copy for x86-64. Any thread. */
#include "reduce/x86.h"

#if defined(__x86_64__)

#include <cpuid.h>
#include <immintrin.h>
#include <string.h>

#include "base/compiler.h"

/* Bits of XCR0: the registers that the operating system saves when it switches threads. */
#define STATE_AVX 0x06U    /* XMM, and the upper halves of YMM. */
#define STATE_AVX512 0xe0U /* The masks, the upper halves of ZMM0-15, and ZMM16-31. */

#define FAMILY_AND_MODEL 0x0fff0ff0U
#define FAMILY_6_MODEL_85 0x00050650U

#define LINE 64

static bool has_all(unsigned bits, unsigned wanted)
{
    return (bits & wanted) == wanted;
}

static bool has(unsigned leaf7_features, unsigned state)
{
    unsigned eax, ebx, ecx, edx;
    if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) || !has_all(ecx, bit_OSXSAVE | bit_AVX | bit_F16C))
        return false;
    if (!__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) || !has_all(ebx, leaf7_features))
        return false;
    /* Volatile, because it faults if it is moved ahead of the test for OSXSAVE. */
    __asm__ volatile("xgetbv" : "=a"(eax), "=d"(edx) : "c"(0));
    return has_all(eax, state);
}

bool cv_x86_has_avx2(void)
{
    return has(bit_AVX2, STATE_AVX);
}

bool cv_x86_has_avx512(void)
{
    return has(bit_AVX2 | bit_AVX512F | bit_AVX512BW | bit_AVX512DQ, STATE_AVX | STATE_AVX512);
}

bool cv_x86_is_skylake_server(void)
{
    unsigned eax, ebx, ecx, edx;
    if (!__get_cpuid(0, &eax, &ebx, &ecx, &edx) || ebx != signature_INTEL_ebx)
        return false;
    __cpuid(1, eax, ebx, ecx, edx);
    return (eax & FAMILY_AND_MODEL) == FAMILY_6_MODEL_85 && cv_x86_has_avx512();
}

/* Only whole lines are streamed: memory would have to merge a part of one. */
__attribute__((target("avx"))) void cv_x86_copy_streaming(void *out, const void *in, size_t bytes)
{
    char *to = out;
    const char *from = in;
    size_t at = cv_min(-(uintptr_t)to % LINE, bytes);
    memcpy(to, from, at);
    for (; at + LINE <= bytes; at += LINE) {
        __m256i first = _mm256_loadu_si256((const void *)(from + at));
        __m256i second = _mm256_loadu_si256((const void *)(from + at + 32));
        _mm256_stream_si256((void *)(to + at), first);
        _mm256_stream_si256((void *)(to + at + 32), second);
    }
    memcpy(to + at, from + at, bytes - at);
    /* Without this, even a release store could overtake the streamed ones. */
    _mm_sfence();
}

#endif
