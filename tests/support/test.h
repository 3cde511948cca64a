/* cmocka with the headers that it needs, and a seeded generator for property tests. */
#ifndef TESTS_SUPPORT_TEST_H
#define TESTS_SUPPORT_TEST_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/compiler.h"
#include "base/hash.h"

/* For sizes and repeats that only a plain build can afford. */
#if CV_ASAN || CV_TSAN
#define SANITIZED true
#else
#define SANITIZED false
#endif

#define assert_contains(text, part)                                                                \
    do {                                                                                           \
        if (!strstr(text, part))                                                                   \
            fail_msg("\"%s\" lacks \"%s\"", text, part);                                           \
    } while (0)

typedef struct rng {
    uint64_t seed, drawn;
} rng;

static inline uint64_t rng_next(rng *generator)
{
    uint64_t word = cv_hash_word(cv_hash_word(0, generator->seed), ++generator->drawn);
    return cv_hash_word(cv_hash_word(word, 0), 0);
}

/* From 0 to bound - 1. */
static inline uint64_t rng_below(rng *generator, uint64_t bound)
{
    return rng_next(generator) % bound;
}

#endif
