/*
 * Lossy encodings of 32-bit floats, with error feedback.
 *
 * A compressor never changes, so any thread may use it. A compression is one rank's use of it in
 * one call, and belongs to one thread at a time. It first surveys the whole buffer, if its method
 * needs that, and then encodes it a run at a time. Every function does a bounded amount of work,
 * and gives the same bits whatever the caller's floating-point mode.
 */
#ifndef CV_COMPRESS_COMPRESS_H
#define CV_COMPRESS_COMPRESS_H

#include <stdbool.h>

#include "base/error.h"

/* The most elements in a run, so that an index within one fits 16 bits. */
#define CV_RUN_MAX ((size_t)1 << 16)

/* Runs start at multiples of this, so that no built-in method's result depends on their length. */
#define CV_RUN_GRAIN ((size_t)256)

/* The most that a caller's codec may make of a run. */
#define CV_ENCODED_MAX CV_MIB

typedef struct cv_run {
    size_t first, count;
} cv_run;

/* Each checks its arguments. A compressor is given back with free(). */
CV_MUST_USE covey_status cv_compressor_top_k(double fraction, covey_compressor **compressor,
                                             cv_error *error);
CV_MUST_USE covey_status cv_compressor_random_k(double fraction, uint64_t seed,
                                                covey_compressor **compressor, cv_error *error);
CV_MUST_USE covey_status cv_compressor_narrow(covey_dtype wire, covey_compressor **compressor,
                                              cv_error *error);
CV_MUST_USE covey_status cv_compressor_custom(const covey_codec *codec,
                                              covey_compressor **compressor, cv_error *error);

/* A hash of all that ranks must agree on. */
uint32_t cv_compressor_fingerprint(const covey_compressor *compressor);

/* The bytes that a run of `count` elements becomes: on average, and at most. */
size_t cv_compressor_typical_bytes(const covey_compressor *compressor, size_t count);
size_t cv_compressor_most_bytes(const covey_compressor *compressor, size_t count);

/* Whether it reads the whole buffer before it encodes any. If not, it reads each run only then. */
bool cv_compressor_surveys(const covey_compressor *compressor);

typedef struct cv_compression cv_compression;

/* The memory that one needs, which is little more than a run's at most. */
size_t cv_compression_bytes(const covey_compressor *compressor, size_t count);

/* Makes one in `memory`, which is aligned as malloc's is, and is all that it owns. `residual` may
 * be NULL. `call` is the call's number. */
cv_compression *cv_compression_start(void *memory, const covey_compressor *compressor,
                                     const float *send, float *residual, size_t count,
                                     uint64_t call);

/* Takes one stride. Returns true once encoding may begin. */
bool cv_compression_survey(cv_compression *compression);

/*
 * Encodes a run, which is not empty and starts where the last one ended, and leaves what it left
 * out in the residual. That part of `send` is not read again. `encoded` is aligned as malloc's
 * memory is. Returns false if the caller's codec could not decode its own output.
 */
CV_MUST_USE bool cv_compression_encode(cv_compression *compression, cv_run run, void *encoded,
                                       size_t *bytes);

/* Adds any rank's encoding of `run` to run.count sums. Returns false if it is malformed. */
CV_MUST_USE bool cv_compression_decode_add(cv_compression *compression, cv_run run,
                                           const void *encoded, size_t bytes, float *sums);

#endif
