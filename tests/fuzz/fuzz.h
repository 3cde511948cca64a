/* What the libFuzzer targets share. Each fuzz_NAME.c is one target. */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/log.h"
#include "support/test.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);

#define REQUIRE(condition)                                                                         \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition);                \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

/* A terminated copy in a block of its own, so that the sanitizer sees a read past its end. */
char *fuzz_text(const uint8_t *data, size_t size);

/* The lines of the input as "NAME=value" strings, then NULL. */
char **fuzz_environment(const uint8_t *data, size_t size);
void fuzz_environment_free(char **environment);

/* The path of a regular file that holds the input, until the next call. */
const char *fuzz_file(const uint8_t *data, size_t size);

/* For a mutator: more often than not, a value at the edge of some range. */
uint8_t fuzz_pick_byte(rng *random);

/* Has every line formatted, and prints none unless FUZZ_VERBOSE is set. */
cv_log fuzz_log(int rank);

/* A failure must be told in words that are safe for a terminal. Returns whether it succeeded. */
bool fuzz_succeeded(covey_status status, const cv_error *error);

#endif
