/* Attributes and small macros that every layer uses. */
#ifndef CV_BASE_COMPILER_H
#define CV_BASE_COMPILER_H

#include <stddef.h>
#include <stdint.h>

#define CV_MUST_USE __attribute__((warn_unused_result))
#define CV_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
/* Keeps a function out of a hot caller, which then need not save registers for it. */
#define CV_APART __attribute__((noinline))
#define CV_UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* For #if: whether this build has AddressSanitizer or ThreadSanitizer. */
#ifdef __clang__
#define CV_ASAN __has_feature(address_sanitizer)
#define CV_TSAN __has_feature(thread_sanitizer)
#else
#define CV_ASAN __SANITIZE_ADDRESS__
#define CV_TSAN __SANITIZE_THREAD__
#endif

#define CV_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CV_CONTAINER(pointer, type, field) ((type *)((char *)(pointer)-offsetof(type, field)))

#define CV_KIB ((size_t)1 << 10)
#define CV_MIB ((size_t)1 << 20)

/* Two 64-byte lines: Apple's lines are this long, and x86 prefetches lines in pairs. */
#define CV_CACHE_LINE 128

/* Compilers emit this only where they are told that the processor has it; all x86-64 accept it. */
static inline void cv_prefetch_to_write(const void *line)
{
#if defined(__x86_64__)
    __asm__ volatile("prefetchw %0" : : "m"(*(const char *)line));
#else
    __builtin_prefetch(line, 1);
#endif
}

static inline uint64_t cv_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t cv_max(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

#endif
