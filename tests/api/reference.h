/* A plain reduction that shares nothing with the library's, on inputs chosen so that every order of
 * reducing them gives the same bits. */
#ifndef TESTS_API_REFERENCE_H
#define TESTS_API_REFERENCE_H

#include "api/job.h"

/* What covey.h says of the pair. */
bool reference_applies(covey_dtype dtype, covey_op op);

/* Writes element `index` of each rank's input, and of their reduction. */
void reference_draw(rng *generator, covey_dtype dtype, covey_op op, int ranks,
                    uint8_t *const inputs[], uint8_t *result, size_t index);

/* Rounds `value`, which is zero or normal in the type, to F16, BF16, F32 or F64. */
void reference_store_float(covey_dtype dtype, double value, uint8_t *out);

#endif
